"""How often the p-value is below 0.05 when both samples come from one population.

Usage: false_alarms.py [DRAWS] [WORD]. Each draw is a whole fit. WORD picks the cases that have it.
"""

import sys
import warnings

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from kliep_cvx import OverlapWarning
from markdown_table import print_table
from two_samples import p_of_fit, real

WAGES = ("AER", "CPS1988")
LOANS = ("modeldata", "lending_club")
CRASHES = ("DAAG", "nassCDS", "caseid")
PUPILS = ("mlmRev", "Exam")
PANEL = ("plm", "Males")
RATINGS = ("lme4", "InstEval")


def rows(source, n_train, n_test):
    def draw(rng):
        table = real(*source)
        table = table.iloc[rng.choice(len(table), n_train + n_test, replace=False)]
        return table[:n_train], table[n_train:], {}

    return draw


def survey_weights(rng):
    train, test, _ = rows(CRASHES, 500, 500)(rng)
    return train, test, {"train_weight": train.pop("weight"), "test_weight": test.pop("weight")}


def whole_weights(rng):
    train, test, _ = rows(WAGES, 500, 500)(rng)
    first, second = np.ceil(100 * rng.lognormal(0, 1.2, (2, 500)))
    return train, test, {"train_weight": first, "test_weight": second}


def oversampled(rng):
    """Draw low wages up to 20 times as often, and undo that by weights."""
    table, test, _ = rows(WAGES, 1500, 500)(rng)
    chance = expit(-1.5 * np.log(table.wage.to_numpy() / 400)).clip(0.05)
    kept = rng.random(len(table)) < chance
    return table[kept], test, {"train_weight": 1 / chance[kept]}


def tilted(rng):
    train, test = rng.normal(size=(1000, 3)), rng.normal([0.8, 0, 0], size=(1000, 3))
    return train, test, {"train_weight": np.exp(0.8 * train[:, 0])}


def copied(rng):
    *samples, _ = rows(LOANS, 300, 300)(rng)
    times = rng.zipf(2, (2, 300)).clip(max=1000)
    return *(s.iloc[np.arange(300).repeat(t)] for s, t in zip(samples, times, strict=True)), {}


def groups(source, column, n_train, n_test, n_shared=0):
    """Give each sample whole groups of its own, and split the rows of shared ones."""

    def draw(rng):
        table = real(*source)
        label = rankdata(table[column], "dense") - 1
        turn = rng.permutation(label.max() + 1)[label]
        table, label = (
            table.drop(columns=column)[turn < (n := n_train + n_test + n_shared)],
            turn[turn < n],
        )
        is_test = np.where(label < n_shared, rng.random(len(label)) < 0.5, label >= n - n_test)
        design = {"train_groups": label[~is_test], "test_groups": label[is_test]}
        return table[~is_test], table[is_test], design

    return draw


def clinics(rng):
    train, test = rng.normal(size=(2, 40, 4)).repeat(25, 1) + rng.normal(0, 0.3, (2, 1000, 4))
    label = np.arange(40).repeat(25)
    return train, test, {"train_groups": label, "test_groups": label + 40}


def weighted_schools(rng):
    train, test, design = groups(PUPILS, "school", 20, 20)(rng)
    first, second = (rng.lognormal(0, 1, len(sample)) for sample in (train, test))
    return train, test, design | {"train_weight": first, "test_weight": second}


CASES = {
    "wages, 500 and 500 rows": rows(WAGES, 500, 500),
    "wages, 3,000 and 30 rows": rows(WAGES, 3000, 30),
    "wages, 20 and 20 rows": rows(WAGES, 20, 20),
    "wages, 300 rows and 1": rows(WAGES, 300, 1),
    "loans, 500 and 500 rows": rows(LOANS, 500, 500),
    "loans, 60 and 1,000 rows": rows(LOANS, 60, 1000),
    "loans, 2,000 and 10 rows": rows(LOANS, 2000, 10),
    "loans, 5,000 and 60 rows": rows(LOANS, 5000, 60),
    "houses with 74 columns, 200 and 200 rows": rows(("modeldata", "ames"), 200, 200),
    "ratings of 1,128 lecturers, 2,000 and 500 rows": rows(RATINGS, 2000, 500),
    "crashes with their survey weights": survey_weights,
    "wages with skewed whole weights": whole_weights,
    "wages oversampled and weighted back": oversampled,
    "normal rows weighted by exp(0.8 x)": tilted,
    "loans, each copied a Zipf(2) number of times": copied,
    "pupils grouped in 25 and 25 schools": groups(PUPILS, "school", 25, 25),
    "pupils grouped in 40 and 5 schools": groups(PUPILS, "school", 40, 5),
    "pupils grouped in 8 shared schools": groups(PUPILS, "school", 0, 0, 8),
    "pupils grouped in schools, and weighted": weighted_schools,
    "years grouped in 100 and 100 men": groups(PANEL, "nr", 100, 100),
    "years grouped in 50, 50 and 50 shared men": groups(PANEL, "nr", 50, 50, 50),
    "normal rows grouped in 40 and 40 clinics": clinics,
}


def measure(name, draws):
    samples = (CASES[name](np.random.default_rng(seed)) for seed in range(draws))
    p = np.array([p_of_fit(train, other, **design) for train, other, design in samples])
    return [name, f"{np.mean(p < 0.05):.1%}", f"{np.mean(p < 0.01):.1%}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", OverlapWarning)
    draws = next((int(word) for word in sys.argv[1:] if word.isdigit()), 1000)
    word = next((word for word in sys.argv[1:] if word.isalpha()), "")
    print_table(
        ["samples", "below 0.05", "below 0.01"],
        (measure(name, draws) for name in CASES if word in name),
    )
