"""Fit and estimate on Parquet files through Dask, with one worker and with two."""

import argparse
import tempfile
import threading
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster
from scipy.special import expit

from kliep_cvx import KLIEP, estimate_mean, estimate_score
from markdown_table import print_table

COLUMNS = [f"x{index}" for index in range(5)]
FILE_ROWS = 250_000
WORKER_BYTES = 2_000_000_000


def write(folder, files, shift):
    folder.mkdir()
    for index in range(files):
        rng = np.random.default_rng([index, int(shift > 0)])
        table = pd.DataFrame(rng.normal(size=(FILE_ROWS, len(COLUMNS))), columns=COLUMNS)
        table["x0"] += shift
        table["region"] = rng.integers(20, size=FILE_ROWS)
        table["chance"] = expit(table.x0 + table.x1)
        table["bought"] = rng.random(FILE_ROWS) < table.chance
        table.to_parquet(folder / f"{index:04}.parquet", use_dictionary=False)


class Watch(threading.Thread):
    """Samples the client's resident memory."""

    daemon, peak = True, 0

    def run(self):
        while True:
            self.peak = max(self.peak, psutil.Process().memory_info().rss)
            time.sleep(0.02)


def measure(root, workers, watch):
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(workers, memory_limit=WORKER_BYTES, **settings) as cluster, Client(cluster):
        train, test = dd.read_parquet(root / "train"), dd.read_parquet(root / "test")
        given, model = (train[COLUMNS], test[COLUMNS], train.bought), KLIEP()
        steps = {
            "fit": lambda: model.fit(*given[:2]),
            "20 subgroups": lambda: estimate_mean(
                *given, by=(train.region, test.region), weighter=model
            ),
            "ROC AUC": lambda: estimate_score(
                *given, (train.chance, test.chance), "roc_auc", weighter=model
            ),
        }
        row, watch.peak = [f"{workers}"], 0
        for step in steps.values():
            began = time.perf_counter()
            step()
            row.append(f"{time.perf_counter() - began:.0f} s")
        return [*row, f"{watch.peak / 1e6:.0f} MB"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=40, help="of 250,000 rows, in each sample")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root, watch = Path(folder), Watch()
        write(root / "train", args.files, 0)
        write(root / "test", args.files, 1)
        print(f"{args.files * FILE_ROWS:,} rows a side.\n")
        watch.start()
        header = ["workers", "fit", "20 subgroups", "ROC AUC", "the client's peak"]
        print_table(header, (measure(root, workers, watch) for workers in args.workers))
