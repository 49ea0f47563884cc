"""What further questions cost beside one estimate, and what ten times the size does.

The weighter is fitted beforehand, so that its time hides nothing. Times are processor seconds.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from kliep_cvx import (
    LogLinearKLIEP,
    estimate_mean,
    estimate_quantile,
    estimate_score,
    monitor,
    predict_interval,
    predict_set,
)
from markdown_table import print_table
from timing import peak_megabytes

FIVE = ["accuracy", "roc_auc", "f1", "log_loss", "average_precision"]
USUAL = {"rows": 3000, "columns": 10, "levels": 30, "classes": 10, "subgroups": 20, "batches": 6}


def calls(rows, columns, levels, classes, subgroups, batches):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2 * rows, columns))).add_prefix("x")
    X.loc[rows:, "x0"] += 0.5
    X["town"] = pd.Categorical(rng.integers(levels, size=2 * rows))
    line = (X.x0 + np.abs(X.x1)).to_numpy()
    y, chances = line + rng.normal(size=2 * rows), expit(line - 1)
    kind = rng.integers(classes, size=2 * rows)
    called = np.where(rng.random(2 * rows) < chances, kind, 0)
    by, batch = (rng.integers(count, size=2 * rows) for count in (subgroups, batches))
    tables, weighter = (X[:rows], X[rows:]), LogLinearKLIEP(["x0"])
    fitted = LogLinearKLIEP(["x0"]).fit(*tables)
    fitted.report()

    def ask(function, outcome, *more, **options):
        return partial(function, *tables, outcome[:rows], *more, weighter=fitted, **options)

    def both(values):
        return values[:rows], values[rows:]

    labels = np.where(np.arange(rows) % 20, np.nan, y[rows:])
    return {
        "mean": ask(estimate_mean, y),
        "subgroups": ask(estimate_mean, y, by=both(by)),
        "one metric": ask(estimate_score, y > 1, both(chances), "accuracy"),
        "five metrics": ask(estimate_score, y > 1, both(chances), FIVE),
        "predicted classes": ask(estimate_score, kind, both(called), ["accuracy", "f1"]),
        "shares": ask(estimate_mean, kind.astype(str)),
        "quantile": ask(estimate_quantile, y, 0.5),
        "labels": ask(estimate_mean, y, y_test=labels),
        "history": ask(estimate_mean, y, train_batches=batch[:rows]),
        "explain": ask(estimate_mean, y)().explain,
        "intervals": ask(predict_interval, y, both(line)),
        "sets": ask(predict_set, y > 1, both(chances)),
        "monitor": partial(monitor, *tables, batch[rows:], y_train=y[:rows], weighter=weighter),
    }


def seconds(call, rounds=1):
    times = []
    for _ in range(rounds):
        began = time.process_time()
        call()
        times.append(time.process_time() - began)
    return min(times)


AFFECTED = {
    "rows": None,
    "columns": ["mean", "one metric", "labels", "explain"],
    "levels": ["mean", "labels", "explain"],
    "classes": ["predicted classes", "shares"],
    "subgroups": ["subgroups"],
    "batches": ["history", "monitor"],
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    usual = calls(**USUAL)
    base = {name: seconds(call, 1 if name == "monitor" else 3) for name, call in usual.items()}
    print(f"One mean takes {base['mean']:.2f} s, and one metric {base['one metric']:.2f} s.")
    print(f"Twenty subgroups take {base['subgroups'] / base['mean']:.2f} times as long,", end=" ")
    print(f"and five metrics {base['five metrics'] / base['one metric']:.2f}.\n")
    lines = []
    for size, names in AFFECTED.items():
        larger = calls(**USUAL | {size: 10 * USUAL[size]})
        ratios = {name: seconds(larger[name]) / base[name] for name in names or larger}
        shown = ", ".join(f"{name} {ratio:.1f}" for name, ratio in ratios.items())
        worst = max(ratios.keys() - {"monitor"}, key=ratios.get)
        lines.append(
            [f"{10 * USUAL[size]:,} {size}", shown, f"{peak_megabytes(larger[worst]):.0f} MB"]
        )
    print_table(["ten times", "time over the usual", "memory of the worst"], lines)
    many = calls(**USUAL | {"rows": 100_000, "classes": 1000})["predicted classes"]
    print(f"100,000 rows of 1,000 classes: {seconds(many):.1f} s, {peak_megabytes(many):.0f} MB.")
