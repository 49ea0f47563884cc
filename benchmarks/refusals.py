"""How often an estimate refuses honest input, and how often it catches in-sample predictions."""

import argparse
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, model_selection, neighbors, tree
from sklearn.base import clone

from estimates_cases import SPLITS, load
from kliep_cvx import KLIEP, estimate_mean, estimate_score
from markdown_table import print_table

ROWS, LABEL_DRAWS = 600, 10
MODELS = {  # for classes, and for numbers
    "forest": (
        ensemble.RandomForestClassifier(15),
        ensemble.RandomForestRegressor(15, max_features=0.3),
    ),
    "tree": (tree.DecisionTreeClassifier(), tree.DecisionTreeRegressor()),
    "neighbours": (neighbors.KNeighborsClassifier(), neighbors.KNeighborsRegressor()),
    "line": (linear_model.LogisticRegression(), linear_model.Ridge()),
}


def is_refused(ask, *arguments, **more):
    try:
        ask(*arguments, **more)
    except ValueError as error:
        if "cross_val_predict" in str(error) or "picked at random" in str(error):
            return True
        raise
    return False


def trials(table, replanted, rng):
    train, test = table.draw(rng, ROWS, replanted)
    given, is_binary = (table.X.iloc[train], table.X.iloc[test], table.y[train]), table.is_binary
    weighter = KLIEP().fit(*given[:2])
    for count in rng.choice([10, 20, 50, 200], LABEL_DRAWS):
        labels = np.where(rng.permutation(len(test)) < count, table.y[test], np.nan)
        yield "random labels", is_refused(estimate_mean, *given, y_test=labels, weighter=weighter)
    numbers = pd.get_dummies(table.X, dtype=float).rank(pct=True).fillna(0.5).to_numpy()
    known, later, metric = numbers[train], numbers[test], "accuracy" if is_binary else "mae"
    for name, models in MODELS.items():
        folds = model_selection.KFold(3)
        fitted = [
            clone(models[not is_binary]).fit(known[a], given[2][a]) for a, _ in folds.split(known)
        ]
        whole = clone(models[not is_binary]).fit(known, given[2])
        for method in ["predict_proba", "predict"] if is_binary else ["predict"]:
            parts = zip(fitted, folds.split(known), strict=True)
            out = np.concatenate([getattr(model, method)(known[b]) for model, (_, b) in parts])
            predict = getattr(whole, method)
            pairs = {"out-of-fold predictions": (out, predict(later))}
            if method == "predict_proba" or not is_binary:
                mean = np.mean([getattr(model, method)(later) for model in fitted], axis=0)
                pairs["out-of-fold predictions, against the folds' mean"] = out, mean
            if name == "forest":
                form = (
                    "probabilities" if "proba" in method else "classes" if is_binary else "numbers"
                )
                pairs[f"a forest's own rows: {form}"] = predict(known), predict(later)
            for title, pair in pairs.items():
                yield title, is_refused(estimate_score, *given, pair, metric, weighter=weighter)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    found = defaultdict(list)
    for index, name in enumerate(SPLITS):
        table, rng = load(name, args.seed), np.random.default_rng([args.seed, index, 4])
        for replanted in [True, False] * args.draws:
            for title, refused in trials(table, replanted, rng):
                found[title].append(refused)
    lines = ([title, f"{len(own):,}", f"{sum(own):,}"] for title, own in sorted(found.items()))
    print_table(["input", "calls", "refused"], lines)
