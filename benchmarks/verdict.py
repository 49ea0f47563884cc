"""How often the report gives each verdict and a caution, with no shift and with growing ones."""

import warnings
from collections import Counter

import numpy as np
from sklearn import datasets

from kliep_cvx import KLIEP, OverlapWarning
from markdown_table import print_table

REPEATS = 50
VERDICTS = ("no shift", "usable", "poor overlap")


def halves(load):
    table = load().data
    return lambda rng: np.array_split(rng.permutation(table), 2)


def normal(rows, columns, distance):
    mean = np.pad([distance], (0, columns - 1))
    return lambda rng: (rng.normal(size=(rows, columns)), rng.normal(mean, size=(rows, columns)))


def skewed(rng):
    return rng.lognormal(0, 2, (2, 300, 30))


CASES = {
    "halves of iris": halves(datasets.load_iris),
    "halves of wine": halves(datasets.load_wine),
    "halves of diabetes": halves(datasets.load_diabetes),
    "halves of breast cancer": halves(datasets.load_breast_cancer),
    "300 rows of 30 skewed columns, unshifted": skewed,
    **{
        f"{rows:,} rows of 5 columns, {distance} apart": normal(rows, 5, distance)
        for rows in (60, 1000)
        for distance in (0, 0.5, 1, 1.5, 2, 3, 5)
    },
}


def measure(name, draw):
    reports = [KLIEP().fit(*draw(np.random.default_rng(seed))).report() for seed in range(REPEATS)]
    counts = Counter(report.verdict for report in reports)
    share = np.mean([report.effective_share for report in reports])
    rates = [counts[verdict] / REPEATS for verdict in VERDICTS]
    rates.append(np.mean([bool(report.cautions) for report in reports]))
    return [name, *(f"{rate:.0%}" for rate in rates), f"{share:.1%}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", OverlapWarning)
    print_table(
        ["samples", *VERDICTS, "a caution", "mean effective share"],
        map(measure, CASES, CASES.values()),
    )
