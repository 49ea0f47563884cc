"""Does weighting lower the test error, and does the weighted scorer foresee that error?"""

import argparse
import warnings

import numpy as np
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import KFold, cross_validate
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

from kliep_cvx import KLIEP, OverlapWarning, make_weighted_scorer
from markdown_table import print_table
from peers import logistic
from shifts import normal

CAP = 10
MSE = "neg_mean_squared_error"
WEIGHTINGS = ["none", "KLIEP", f"KLIEP, cap {CAP}", "logistic", "true ratio"]
MODELS = {
    "linear": Ridge(),
    "forest": RandomForestRegressor(30, min_samples_leaf=5, random_state=0),
}


def synthetic(shift, target, noise):
    def draw(rng):
        train, test, ratio = shift(rng)
        y_train, y_test = (target(x) + rng.normal(0, noise, len(x)) for x in (train, test))
        return train, y_train, test, y_test, ratio

    return draw


def real(load, log_odds):
    """Send each row to the test sample with known odds, which are then the true ratio."""
    X, y = load(return_X_y=True)
    X = StandardScaler().fit_transform(X)
    odds = log_odds(X)

    def draw(rng):
        test = rng.random(len(X)) < expit(odds)
        return X[~test], y[~test], X[test], y[test], np.exp(odds[~test])

    return draw


CASES = {
    "sine, far shift": synthetic(
        normal(500, 500, 2, [1, 1], 0.5, 0.5), lambda x: np.sin(np.pi * x[:, 1]) + x[:, 0], 0.1
    ),
    "sinc, narrow test": synthetic(
        normal(200, 500, 1, [2], 0.25, 0.5, 1.0), lambda x: np.sinc(x[:, 0]), 0.25
    ),
    "linear truth": synthetic(normal(300, 500, 5, [1.0]), lambda x: x.sum(axis=1), 1.0),
    "diabetes": real(load_diabetes, lambda z: 1.2 * z[:, 2] - 0.6 * z[:, 0]),
    # Squared error on the 0/1 label, which is the Brier score.
    "breast cancer": real(load_breast_cancer, lambda z: 1 - 1.5 * np.abs(z[:, 1])),
}


def trial(draw, seed):
    """Return, for each model, the test error by weighting and two estimates of the first."""
    train, y_train, test, y_test, ratio = draw(np.random.default_rng(seed))
    kliep = KLIEP().fit(train, test)
    capped = KLIEP(max_weight=CAP).fit(train, test)
    rivals = logistic(train, test), ratio
    weightings = [np.ones(len(train)), kliep.weights_, capped.weights_]
    weightings += [weights / weights.mean() for weights in rivals]
    scoring = {"plain": MSE, "weighted": make_weighted_scorer(kliep, MSE)}
    folds = KFold(5, shuffle=True, random_state=seed)
    rows = []
    for model in MODELS.values():
        errors = [
            mean_squared_error(y_test, model.fit(train, y_train, weights).predict(test))
            for weights in weightings
        ]
        scores = cross_validate(model, train, y_train, scoring=scoring, cv=folds)
        rows.append(errors + [-scores[f"test_{name}"].mean() for name in scoring])
    return rows


def change(differences, base, better, worse):
    """A mean paired difference and its standard error, in per cent of `base`."""
    shares = 100 * differences / base
    mean, error = shares.mean(), shares.std(ddof=1) / np.sqrt(len(shares))
    verdict = "" if abs(mean) <= 2 * error else f" **{better if mean < 0 else worse}**"
    return f"{mean:+.1f}% ± {error:.1f}{verdict}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seeds = range(parser.parse_args().seeds)
    warnings.simplefilter("ignore", OverlapWarning)  # such draws are counted like any other
    training, scoring = [], []
    for case, draw in CASES.items():
        results = np.array([trial(draw, seed) for seed in tqdm(seeds, case, disable=None)])
        for model, columns in zip(MODELS, results.transpose(1, 2, 0), strict=True):
            none, *weighted = columns[: len(WEIGHTINGS)]
            base = none.mean()
            changes = [change(errors - none, base, "helps", "hurts") for errors in weighted]
            training.append([case, model, f"{base:.4g}", *changes])
            plain, ours = np.abs(columns[len(WEIGHTINGS) :] - none)
            misses = [f"{miss.mean() / base:.1%}" for miss in (plain, ours)]
            scoring.append([case, model, *misses, change(ours - plain, base, "nearer", "further")])
    print("Test error with no weights, and its change with each weighting:\n")
    print_table(["case", "model", *WEIGHTINGS], training)
    print("Distance of cross validation from the unweighted model's test error:\n")
    print_table(["case", "model", "plain", "weighted scorer", "difference"], scoring)


if __name__ == "__main__":
    main()
