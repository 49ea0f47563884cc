"""How often the p-value finds faint shifts, beside the two usual tests, all at the 5% level.

Usage: power.py [DRAWS] [--fit]. With --fit, each draw is a whole default fit. Otherwise the search
is left out, which is many times faster and can only lower the power.
"""

import sys
import warnings

import lightgbm
import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from kliep_cvx import OverlapWarning
from markdown_table import print_table
from two_samples import p_of_fit, p_without_search, real

WAGES, LOANS = ("AER", "CPS1988"), ("modeldata", "lending_club")


def by_column(train, test):
    """KS on numbers, and chi-squared on levels and on missing values, with Bonferroni's bound."""
    both, is_test = pd.concat([train, test]), np.arange(len(train) + len(test)) >= len(train)
    found = []
    for name, column in both.items():
        if column.dtype == "category" or column.nunique() <= 2:
            levels = [column]
        else:
            found.append(
                stats.ks_2samp(train[name].dropna(), test[name].dropna(), method="asymp")[1]
            )
            levels = [column.isna()] * bool(column.isna().any())
        for level in levels:
            table = stats.contingency.crosstab(pd.factorize(level)[0], is_test).count
            found.append(stats.chi2_contingency(table).pvalue)
    return min(found) * len(found)


def by_classifier(train, test):
    """Fit LightGBM on half of the rows, and test its AUC on the other half."""
    settings = {"objective": "binary", "num_leaves": 8, "num_threads": 1, "verbose": -1}
    rows = pd.concat([train[::2], test[::2]])
    is_test = np.arange(len(rows)) >= len(train[::2])
    model = lightgbm.train(settings, lightgbm.Dataset(rows, is_test), 50)
    scores = (model.predict(sample[1::2], num_threads=1) for sample in (test, train))
    return stats.mannwhitneyu(*scores, alternative="greater").pvalue


def changed(change, columns=10, n_train=500, n_test=500, correlation=0.0):
    """Draw normal columns, and change the test rows in place."""

    def draw(rng):
        rows = rng.normal(size=(n_train + n_test, columns + 1))
        rows = np.sqrt(1 - correlation) * rows[:, 1:] + np.sqrt(correlation) * rows[:, :1]
        change(rows[n_train:], rng)
        return pd.DataFrame(rows[:n_train]), pd.DataFrame(rows[n_train:])

    return draw


def moved(*means):
    return lambda x, rng: np.add(x[:, : len(means)], means, out=x[:, : len(means)])


def scaled(factor, columns):
    return lambda x, rng: np.multiply(x[:, :columns], factor, out=x[:, :columns])


def replaced(share, value):
    return lambda x, rng: np.copyto(x[:, 0], value(x, rng), where=rng.random(len(x)) < share)


def tilted(table, log_odds, rows=1000):
    """Send each row to the test sample with these odds."""

    def draw(rng):
        X = table(rng, rows)
        is_test = rng.random(rows) < expit(np.asarray(log_odds(X), dtype=float))
        return X[~is_test], X[is_test]

    return draw


def normal(columns):
    return lambda rng, rows: pd.DataFrame(rng.normal(size=(rows, columns)))


def coded(levels):
    return lambda rng, rows: normal(4)(rng, rows).assign(
        code=pd.Categorical(rng.integers(levels, size=rows))
    )


def sampled(source):
    return lambda rng, rows: real(*source).sample(rows, random_state=rng)


def natural(source, is_test, left_out, rows):
    def draw(rng):
        table = real(*source)
        sides = table[~is_test(table)], table[is_test(table)]
        return [side.sample(rows, random_state=rng).drop(columns=left_out) for side in sides]

    return draw


CASES = {
    "one mean of 10": changed(moved(0.2)),
    "one mean of 50": changed(moved(0.25), 50),
    "one mean, 50 test rows": changed(moved(0.45), 10, 1000, 50),
    "every mean of 30": changed(moved(*[0.05, -0.05] * 15), 30),
    "every mean, along correlations": changed(moved(*[0.13] * 10), correlation=0.6),
    "two means, against correlations": changed(moved(0.08, -0.08), correlation=0.8),
    "one spread": changed(scaled(1.18, 1)),
    "every spread": changed(scaled(1.05, 10)),
    "skewness": changed(replaced(0.7, lambda x, rng: rng.exponential(size=len(x)) - 1)),
    "two humps": changed(
        replaced(0.5, lambda x, rng: 0.9 * np.sign(x[:, 0]) + 0.4 * rng.normal(size=len(x)))
    ),
    "outliers": changed(replaced(0.03, lambda x, rng: 4 + rng.random(len(x)))),
    "a default value": changed(replaced(0.04, lambda x, rng: 0)),
    "missing values": changed(replaced(0.025, lambda x, rng: np.nan)),
    "one correlation": changed(replaced(0.25, lambda x, rng: x[:, 1] * 0.95 + x[:, 0] * 0.31)),
    "a column partly shuffled": changed(
        replaced(0.2, lambda x, rng: rng.permutation(x[:, 0])), correlation=0.7
    ),
    "a step": tilted(normal(5), lambda X: 0.55 * (X[0] > 0.5)),
    "a wave": tilted(normal(5), lambda X: 0.45 * np.sin(4 * X[0])),
    "a corner": tilted(normal(5), lambda X: 1.2 * ((X[0] > 0.7) & (X[1] > 0.7))),
    "a chessboard": tilted(
        normal(3), lambda X: 0.7 * np.sign(np.sin(2.5 * X[0]) * np.sin(2.5 * X[1]))
    ),
    "three signs together": tilted(normal(4), lambda X: 0.7 * np.sign(X[0] * X[1] * X[2])),
    "one level of 8": tilted(coded(8), lambda X: 0.7 * (X.code == 0)),
    "all of 20 levels": tilted(coded(20), lambda X: 0.3 - 0.6 * (X.code.astype(int) % 2)),
    "all of 200 levels": tilted(coded(200), lambda X: 0.5 - (X.code.astype(int) % 2)),
    "wages by schooling": tilted(sampled(WAGES), lambda X: 0.07 * (X.education - 13)),
    "wages by city and age": tilted(
        sampled(WAGES), lambda X: 0.6 * ((X.smsa == "yes") ^ (X.experience > 16)) - 0.3
    ),
    "loans by interest": tilted(sampled(LOANS), lambda X: 0.04 * (X.int_rate - 12)),
    "wages in the south": natural(WAGES, lambda t: t.region == "south", "region", 100),
    "loans that went bad": natural(LOANS, lambda t: t.Class == "bad", "Class", 30),
}


def power(draw, draws, tests):
    pairs = ([X.rename(columns=str) for X in draw(np.random.default_rng(s))] for s in range(draws))
    return np.mean([[test(*pair) < 0.05 for test in tests] for pair in pairs], axis=0)


def measure(draws, tests):
    found = []
    for name, draw in CASES.items():
        found.append(power(draw, draws, tests))
        yield [name, *(f"{share:.0%}" for share in found[-1])]
    yield ["**mean**", *(f"**{share:.0%}**" for share in np.mean(found, axis=0))]


if __name__ == "__main__":
    warnings.simplefilter("ignore", OverlapWarning)
    draws = next((int(word) for word in sys.argv[1:] if word.isdigit()), 100)
    ours = p_of_fit if "--fit" in sys.argv else p_without_search
    print_table(
        ["shift", "`p_value`", "KS and chi-squared", "classifier"],
        measure(draws, [ours, by_column, by_classifier]),
    )
