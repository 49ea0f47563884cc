"""The subcommands that answer with an estimate, or with a table of batches."""

import json
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from .. import KLIEP, OverlapWarning, estimate_mean, estimate_score
from .. import monitor as monitor_batches
from .._infer.metrics.catalog import find_metric
from ..solvers import get_solver
from .commands import design_arguments
from .messages import printable
from .outputs import check_plot, draw, staged, suffix_of
from .samples import Pair, read_pair

_FLAGS = {
    "y_train": "--label in TRAIN",
    "y_test": "--label in TEST",
    "predicted[0]": "--predicted in TRAIN",
    "predicted[1]": "--predicted in TEST",
    "baseline[0]": "--baseline in TRAIN",
    "baseline[1]": "--baseline in TEST",
    "pass y_test": "fill in --label in TEST",
    "pass them as y_test": "put the labels in TEST",
    "period needs dates in `by`. Convert them first, as with pd.to_datetime": (
        "--period needs dates in --by, such as 2024-01-31"
    ),
}
_ARGUMENT = re.compile(
    "|".join(re.escape(name).replace(r"\ ", r"\s") for name in sorted(_FLAGS, key=len)[::-1])
)


def estimate(args: Namespace) -> None:
    """Print a mean or a score in the population of the test rows."""
    warnings.simplefilter("ignore", OverlapWarning)  # the estimate says the same
    pair, asked = _read(args)
    with _in_flags():
        result = (estimate_score if args.predicted else estimate_mean)(*pair[:2], **asked)
    _print(result.to_dict() if args.json else str(result))


def monitor(args: Namespace) -> None:
    """Print a row for each batch of the test rows."""
    if args.plot:
        check_plot(args.plot)
    with staged([args.plot], [args.train, args.test]) as (plot,):
        pair, asked = _read(args, ("--by", args.by, None))
        if (by := pair.aside["--by"][1]) is None:
            raise ValueError(f"--by: {args.test} has no column {args.by!r}.")
        running = {"period": args.period, "n_jobs": args.jobs, "verbose": sys.stderr.isatty()}
        with _in_flags():
            table = monitor_batches(pair.train, pair.test, by, **running, **asked)
        if plot:
            draw("batches", table, plot, suffix_of(args.plot))
    keys, columns = zip(*table.to_dict().items(), strict=True)
    rows = [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
    _print(rows if args.json else str(table))


def _read(args: Namespace, *more: tuple[str, str, None]) -> tuple[Pair, dict[str, Any]]:
    """Return the samples, and the library's keywords for all that the flags ask."""
    get_solver(args.solver, capped=args.max_weight is not None)
    if bool(args.predicted) != bool(args.metric) or (args.baseline and not args.predicted):
        raise ValueError("A score needs both --predicted and --metric, and so does --baseline.")
    if args.predicted and not args.label:
        raise ValueError("A score needs --label, the column with the true outcome.")
    if args.metric:
        find_metric(args.metric)
    models = {"predicted": args.predicted, "baseline": args.baseline}
    pair = read_pair(
        args,
        ("--row-weight", args.row_weight, "number"),
        ("--group", args.group, "text"),
        ("--label", args.label, None),
        *((f"--{role} {name}", name, None) for role, names in models.items() for name in names),
        *more,
    )
    weighter = KLIEP(solver=args.solver, max_weight=args.max_weight, random_state=args.seed)
    asked = design_arguments(pair.aside) | {"weighter": weighter, "level": args.level}
    if args.label:
        y_train, y_test = pair.aside["--label"]
        if y_train is None:
            raise ValueError(f"--label: {args.train} has no column {args.label!r}.")
        unlabelled = y_test is None or y_test.null_count == len(y_test)
        asked |= {"y_train": y_train, "y_test": None if unlabelled else y_test}
    for role, names in models.items():
        if names:
            asked |= {"metric": args.metric, role: _predictions(args, pair, role, names)}
    return pair, asked


def _predictions(args: Namespace, pair: Pair, role: str, names: list[str]) -> list[pa.Table]:
    tables = []
    for side, path in enumerate([args.train, args.test]):
        columns = {name: pair.aside[f"--{role} {name}"][side] for name in names}
        if absent := [name for name, column in columns.items() if column is None]:
            raise ValueError(f"--{role}: {path} has no column {absent[0]!r}. Both files need it.")
        tables.append(pa.table(columns))
    return tables


@contextmanager
def _in_flags() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(_reworded(str(error))) from error


def _reworded(text: str) -> str:
    """Name the flags where the library names its arguments."""
    return _ARGUMENT.sub(lambda found: _FLAGS[" ".join(found[0].split())], text)


def _print(result: Any) -> None:
    is_text = isinstance(result, str)
    print(
        printable(_reworded(result)) if is_text else json.dumps(result, indent=2, allow_nan=False)
    )
