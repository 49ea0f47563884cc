"""Fit Parquet data that is larger than the workers' memory; count the passes and the bytes."""

import argparse
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

from kliep_cvx import KLIEP
from markdown_table import print_table

COLUMNS = [f"x{index}" for index in range(10)]
FILE_ROWS = 250_000
WORKERS, WORKER_BYTES = 2, 1_000_000_000


def write(folder, files, shift, rng):
    folder.mkdir()
    for index in range(files):
        table = pd.DataFrame(rng.normal(size=(FILE_ROWS, len(COLUMNS))), columns=COLUMNS)
        table["x0"] += shift
        table.to_parquet(folder / f"{index:04}.parquet", use_dictionary=False)


def read(folder):
    """Return the lazy table, and a function that tells how often it has been read in full."""
    log, lazy = folder.with_suffix(".log"), dd.read_parquet(folder)

    def noted(partition):
        with log.open("ab") as file:
            file.write(b".")
        return partition

    counted = lazy.map_partitions(noted, meta=lazy._meta)
    return counted, lambda: log.stat().st_size / lazy.npartitions


def loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def measure(root, name, model):
    (train, train_reads), (test, test_reads) = read(root / "train"), read(root / "test")
    began, sent = time.perf_counter(), loopback_bytes()
    model.fit(train, test)
    seconds, moved = time.perf_counter() - began, loopback_bytes() - sent
    row = [name, f"{seconds:.0f}", f"{train_reads():.0f}", f"{test_reads():.0f}"]
    row += [f"{moved / 1e6:.0f} MB", f"{model.solution_.gap:.0e}"]
    row += [f"{model.weights_.mean().compute():.6f}"]
    for log in root.glob("*.log"):
        log.unlink()
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=80, help="of 250,000 rows, in each sample")
    files = parser.parse_args().files
    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=WORKER_BYTES,
        host="127.0.0.1",
        dashboard_address=None,
    )
    with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster):
        root, rng = Path(folder), np.random.default_rng(0)
        write(root / "train", files, 0, rng)
        write(root / "test", files, 1, rng)
        size = sum(path.stat().st_size for path in root.rglob("*.parquet"))
        print(
            f"{files * FILE_ROWS:,} rows a side, {size / 1e9:.1f} GB of Parquet; "
            f"{WORKERS} workers of {WORKER_BYTES / 1e9:.0f} GB each.\n"
        )
        header = ["fit", "seconds", "reads of X_train", "reads of X_test", "network", "gap"]
        models = {"default": KLIEP(), "`sigma=3`": KLIEP(3.0)}
        print_table([*header, "mean weight"], (measure(root, *item) for item in models.items()))
