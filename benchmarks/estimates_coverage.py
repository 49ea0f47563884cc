"""How often 95% intervals hold their figure: without drift, or with labels."""

import argparse
import warnings
from functools import partial
from itertools import pairwise, product

import numpy as np
import pandas as pd
from scipy.special import expit

from estimates_cases import SCORES, estimate, load
from kliep_cvx import KLIEP, estimate_mean, estimate_quantile, estimate_score
from markdown_table import print_table

ROWS, LABELS = 500, 200
# Each side of these has over six times ROWS, so a draw is nearly one from an endless population.
LARGE = [
    "wages-south",
    "wages-later",
    "crashes-later",
    "diamonds-ideal",
    "hotel-summer",
    "flights-summer",
    "stops-traffic",
    "films-later",
    "weather-airport",
    "doctors-women",
    "lectures-service",
    "households-large",
]
HARD = {
    "loans-long": ("rare", lambda y: y),
    "weather-airport": ("rare", lambda y: y * (np.arange(len(y)) % 4 == 0)),
    "wages-later": ("long-tailed", np.exp),
    "diamonds-ideal": ("long-tailed", lambda y: np.exp(2 * y)),
    "wages-south": ("mostly zero", lambda y: np.exp(y) * (y > np.quantile(y, 0.95))),
}
GROUPS = {  # how many, the spread of the log of their sizes, and whether both samples share them
    "40 groups a side": (40, 0.0, False),
    "40 groups in both samples": (40, 0.0, True),
    "15 uneven groups a side": (15, 0.7, False),
}


def scored(case, metric, found, population, own):
    return {
        "case": case,
        "metric": metric,
        "population": found.low <= population <= found.high,
        "test rows": np.nan if np.isnan(own) else float(found.rows_low <= own <= found.rows_high),
        "alarm": found.assumption_p_value < 0.05 if found.n_labels else np.nan,
    }


def on_tables(replanted, draws, seed):
    case = "replanted" if replanted else f"natural, {LABELS} labels"
    for index, name in enumerate(LARGE):
        table, rng = load(name, seed), np.random.default_rng([seed, index, 1])
        weight = table.chance if replanted else 1.0 * table.is_test
        truths = {metric: table.score(metric, weight=weight) for metric in table.metrics}
        for _ in range(draws // len(LARGE)):
            train, test = table.draw(rng, ROWS, replanted)
            weighter = KLIEP().fit(table.X.iloc[train], table.X.iloc[test])
            for metric, truth in truths.items():
                found = estimate(table, metric, train, test, weighter, 0 if replanted else LABELS)
                yield scored(case, metric, found, truth, table.score(metric, test))
            if replanted:
                yield from further_questions(table, train, test, weighter, rng)


def further_questions(table, train, test, weighter, rng):
    """Ask for subgroups, their difference, an effect that is planted in one arm, and quantiles."""
    y, weight, case = table.y, table.chance, "replanted, further questions"
    given = table.X.iloc[train], table.X.iloc[test]
    mean = partial(estimate_mean, *given, weighter=weighter, drift=0)
    codes = pd.factorize(table.X.iloc[:, 0], sort=True)[0]
    group = np.digitize(codes, np.unique(np.quantile(codes, [0.2, 0.55])), right=True)
    found = mean(y[train], by=(group[train], group[test]))
    figures = {}
    for name, one in found.items():
        if not np.isnan(one.value):
            own = group == int(name)
            figures[name] = np.array(
                [np.average(y[own], weights=weight[own]), y[test][own[test]].mean()]
            )
            yield scored(case, "subgroup", one, *figures[name])
    for first, second in pairwise(figures):
        yield scored(
            case, "difference", found[first] - found[second], *figures[first] - figures[second]
        )
    treated, gain = rng.random(len(train)) < 0.5, y.std() * weight
    arms = mean(y[train] + treated * gain[train], arm=treated)
    effect = np.average(gain, weights=weight)
    yield scored(case, "effect", arms[True] - arms[False], effect, np.nan)
    if len(np.unique(y)) > 100:
        levels = [0.1, 0.5, 0.9]
        truths = np.quantile(y, levels, weights=weight, method="inverted_cdf")
        found = estimate_quantile(*given, y[train], levels, weighter=weighter, drift=0)
        for one, truth, own in zip(
            found.values(), truths, np.quantile(y[test], levels), strict=True
        ):
            yield scored(case, "quantile", one, truth, own)


def on_hard_outcomes(draws, seed):
    """Label a few rows of a natural shift, whose outcome is rare or has a long tail."""
    for index, (name, (kind, outcome)) in enumerate(HARD.items()):
        table, rng = load(name, seed), np.random.default_rng([seed, index, 3])
        y = outcome(table.y)
        train, test = table.draw(rng, ROWS * 2, False)
        weighter = KLIEP().fit(table.X.iloc[train], table.X.iloc[test])
        for _, count in product(range(draws // len(HARD)), (20, 50, 200)):
            train, test = table.draw(rng, ROWS * 2, False)
            labels = np.where(np.arange(len(test)) < count, y[test], np.nan)
            given = table.X.iloc[train], table.X.iloc[test], y[train]
            found = estimate_mean(*given, y_test=labels, weighter=weighter)
            yield scored(f"{count} labels", kind, found, y[table.is_test].mean(), y[test].mean())


def clinic_rows(rng, effects, spread, shift):
    """Draw patients. Their clinic makes half the columns' variance and a third of the noise."""
    sizes = np.ceil(ROWS * (share := rng.lognormal(0, spread, len(effects))) / share.sum())
    clinic = np.repeat(np.arange(len(effects)), sizes.astype(int))
    X = (effects[clinic, :3] + rng.normal(size=(len(clinic), 3))) / 2**0.5 + [shift, 0, 0]
    signal = X[:, 0] + np.abs(X[:, 1]) + 0.3 * X[:, 0] ** 2
    y = signal + 0.5 * effects[clinic, 3] + rng.normal(0, 0.7, len(clinic))
    line = X[:, 0] + 1
    return X, clinic, {"mean": (y, None), "mae": (y, line), "roc_auc": (y > 1, expit(line - 1))}


def on_groups(draws, seed):
    rng = np.random.default_rng([seed, 2])
    everyone = clinic_rows(rng, rng.normal(size=(2_000_000, 4)), 0, 0.5)[2]
    truths = {metric: SCORES[metric](*columns) for metric, columns in everyone.items()}
    for case, (count, spread, shared) in GROUPS.items():
        for _ in range(draws):
            effects = rng.normal(size=(2, count, 4))
            X_train, clinic, known = clinic_rows(rng, effects[0], spread, 0)
            X_test, other, later = clinic_rows(rng, effects[1 - shared], spread, 0.5)
            given = {"train_groups": clinic, "test_groups": other + count * (1 - shared)}
            given["weighter"] = KLIEP().fit(X_train, X_test, **given)
            for metric, (y, predicted) in known.items():
                pair = predicted, later[metric][1]
                found = (
                    estimate_mean(X_train, X_test, y, drift=0, **given)
                    if metric == "mean"
                    else estimate_score(X_train, X_test, y, pair, metric, drift=0, **given)
                )
                yield scored(case, metric, found, truths[metric], SCORES[metric](*later[metric]))


def lines(results):
    for case, own in results.groupby("case", sort=False):
        by_metric = own.groupby("metric", sort=False).population.mean()
        yield [
            case,
            f"{len(own):,}",
            f"{own.population.mean():.1%}",
            f"{own['test rows'].mean():.1%}",
            ", ".join(f"{metric} {share:.0%}" for metric, share in by_metric.items()),
            f"{own.alarm.mean():.0%}" if own.alarm.notna().any() else "",
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["replanted", "natural", "groups", "hard"])
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # of poor overlap; those draws count too
    if args.part == "groups":
        found = on_groups(args.draws, args.seed)
    elif args.part == "hard":
        found = on_hard_outcomes(args.draws, args.seed)
    else:
        found = on_tables(args.part == "replanted", args.draws, args.seed)
    header = ["case", "intervals", "population", "test rows", "population, by metric"]
    print_table([*header, "labels raise the alarm"], lines(pd.DataFrame(found)))
