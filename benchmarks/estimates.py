"""The error and the cost of estimates on public tables, beside no correction and NannyML.

`--nannyml PYTHON` adds NannyML's CBPE and DLE, from an environment made with
`pip install nannyml "pandas<3" statsmodels`.
"""

import argparse
import json
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from estimates_cases import SPLITS, estimate, load
from kliep_cvx import KLIEP, OverlapWarning
from markdown_table import print_table

ROWS, LABELS = 3000, 200
METHODS = ["uncorrected", "weights alone", "estimate", "with 200 labels"]


def trial(table, replanted, rng, folder, key):
    """Yield each metric's figures, with the test rows' own value as the truth."""
    train, test = table.draw(rng, ROWS, replanted)
    start = time.process_time()
    weighter = KLIEP().fit(table.X.iloc[train], table.X.iloc[test])
    fit_seconds = time.process_time() - start
    rows = table.X.assign(predicted=table.predicted)
    rows.assign(outcome=table.y).iloc[train].to_parquet(
        folder / f"{key}.train.parquet", index=False
    )
    rows.iloc[test].to_parquet(folder / f"{key}.test.parquet", index=False)
    for metric in table.metrics:
        start = time.process_time()
        found = estimate(table, metric, train, test, weighter)
        seconds, truth = time.process_time() - start, table.score(metric, test)
        figures = {
            "key": key,
            "replanted": replanted,
            "metric": metric,
            "truth": truth,
            "unit": table.standard_error(metric, test),
            "uncorrected": found.uncorrected,
            "weights alone": table.score(metric, train, weighter.weights_),
            "estimate": found.value,
            "covered": found.rows_low <= truth <= found.rows_high,
            "cost": 1 + seconds / fit_seconds,
        }
        wide = estimate(table, metric, train, test, weighter, drift="auto")
        figures["by default"] = wide.rows_low <= truth <= wide.rows_high
        if not replanted:
            figures[METHODS[3]] = estimate(table, metric, train, test, weighter, LABELS).value
        yield figures


def with_nannyml(results, python, folder):
    script = Path(__file__).with_name("estimates_nannyml.py")
    subprocess.run([python, script, folder], check=True, stdout=subprocess.DEVNULL)
    found = json.loads((folder / "nannyml.json").read_text())
    cells = [found[row.key].get(row.metric, [np.nan] * 3) for row in results.itertuples()]
    value, low, high = np.transpose(cells)
    return results.assign(NannyML=value, in_band=results.truth.between(low, high))


def print_errors(results):
    """Print mean absolute errors, in standard errors of the test rows' own figure."""
    methods = [name for name in [*METHODS, "NannyML"] if name in results]
    parts = {
        "means": results.metric == "mean",
        "scores": results.metric != "mean",
        "means and scores": results.metric.notna(),
    }
    if "NannyML" in results:
        parts["scores that NannyML has"] = results.NannyML.notna()

    def line(replanted, title, chosen):
        own = results[chosen & (results.replanted == replanted)]
        errors = own[methods].sub(own.truth, axis=0).abs().div(own.unit, axis=0).mean(skipna=False)
        return [
            f"{'replanted' if replanted else 'natural'}: {len(own)} {title}",
            *("" if np.isnan(error) else f"{error:.2f}" for error in errors),
            f"{errors['estimate'] / errors['uncorrected']:.2f}",
            f"{own.covered.mean():.0%}",
            f"{own['by default'].mean():.0%}",
            f"{own.in_band.mean():.0%}" if "NannyML" in title else "",
        ]

    covered = ["covered with drift=0", "by default", "in NannyML's band"]
    header = ["shifts", *methods, "estimate / uncorrected", *covered]
    print_table(header, (line(kind, *part) for kind in (True, False) for part in parts.items()))
    if "NannyML" in results:
        both = results[results.replanted].dropna(subset="NannyML")
        errors = both[["estimate", "NannyML"]].sub(both.truth, axis=0).abs().div(both.unit, axis=0)
        means = errors.groupby(both.metric).mean().T.assign(median=errors.median())
        lines = ([name, *(f"{error:.2f}" for error in row)] for name, row in means.iterrows())
        print_table(["replanted", *means], lines)
    median, high, most = results.cost.quantile([0.5, 0.9, 1])
    print(
        f"A fit and an estimate, over the fit: median {median:.2f}, 90% {high:.2f}, most {most:.2f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nannyml", metavar="PYTHON")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("tables", nargs="*", default=list(SPLITS))
    args = parser.parse_args()
    warnings.simplefilter("ignore", OverlapWarning)
    with tempfile.TemporaryDirectory() as path:
        found = []
        for index, name in enumerate(args.tables):
            table, rng = load(name, args.seed), np.random.default_rng([args.seed, index])
            for replanted in (True, False):
                found += trial(table, replanted, rng, Path(path), f"{name}-{replanted}")
        results = pd.DataFrame(found)
        print_errors(with_nannyml(results, args.nannyml, Path(path)) if args.nannyml else results)
