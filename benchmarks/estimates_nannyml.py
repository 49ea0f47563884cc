"""NannyML's estimates, for `estimates.py`, which runs this with another environment's Python.

It takes a folder of NAME.train.parquet and NAME.test.parquet, and writes nannyml.json there.
"""

import json
import os
import sys
import warnings
from pathlib import Path

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"  # before the import, so that it sends nothing
os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # LightGBM's threads crawl on a busy machine

import nannyml
import pandas as pd


def estimate(train, test):
    """Return each metric's estimate and confidence band, with all test rows as one chunk."""
    features = [name for name in test if name != "predicted"]
    if train.outcome.isin([0, 1]).all():
        metrics = ["accuracy", "roc_auc", "f1"]
        train, test = (t.assign(called=(t.predicted > 0.5).astype(int)) for t in (train, test))
        train = train.astype({"outcome": int})
        names = {"y_true": "outcome", "y_pred": "called", "y_pred_proba": "predicted"}
        estimator = nannyml.CBPE(
            metrics=metrics, problem_type="classification_binary", chunk_number=1, **names
        )
    else:
        metrics = ["mae", "rmse"]
        estimator = nannyml.DLE(features, "predicted", "outcome", metrics=metrics, chunk_number=1)
    row = estimator.fit(train).estimate(test).filter(period="analysis").to_df().iloc[0]
    keys = "value", "lower_confidence_boundary", "upper_confidence_boundary"
    return {metric: [float(row[metric, key]) for key in keys] for metric in metrics}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, results = Path(sys.argv[1]), {}
    for path in sorted(folder.glob("*.train.parquet")):
        name = path.name.removesuffix(".train.parquet")
        results[name] = estimate(
            pd.read_parquet(path), pd.read_parquet(folder / f"{name}.test.parquet")
        )
    (folder / "nannyml.json").write_text(json.dumps(results))
