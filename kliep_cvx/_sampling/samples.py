"""Open both samples with what the user says about their rows: weights and groups."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._tables.schema import Schema, numeric_schema
from .._tables.stream import Part, RowStream, open_rows, weight_name
from .._types import Indices
from .clusters import Groups, open_groups, read_groups
from .ranks import Ranked
from .seeds import Seeds
from .subsample import Drawn, Subsample, observe

MAX_DRAWN_ROWS = 20_000  # the weight error of a simple shift is near 0.01 by then
_MIN_DRAWN_ROWS = 2_000  # however wide the table, fewer would miss common shifts
_MAX_DRAWN_CELLS = 4_000_000  # 32 MB a side for each copy that the search makes


@dataclass(frozen=True)
class Sample:
    """One sample: all its rows, coded, and a draw from them that fits in memory."""

    rows: RowStream
    subsample: Subsample
    size: float  # the effective number of independent rows in the whole sample
    drawn_share: float  # of its rows


@dataclass(frozen=True)
class Samples:
    """All that the later steps know of the user's data."""

    schema: Schema
    train: Sample
    test: Sample
    seeds: Seeds
    ranked: list[Ranked]  # each column, over the rows of the training draw and then the test draw


def prepare(
    train: RowStream,
    test: RowStream,
    seeds: Seeds,
    n_centers: int = 1,
    groups: Groups = (None, None),
    infinities: bool = False,
) -> Samples:
    """Learn the schema from a draw of both samples, and code them by it."""
    streams, rng = (train, test), seeds.stream("draw")
    schema = numeric_schema(train.names, train.n_columns)
    positions = [schema.positions(s.names, s.n_columns, s.role) for s in streams]
    limit = _draw_limit(schema.width, n_centers)
    chosen = [choose_rows(rows.n_rows, limit, rng) for rows in streams]
    pieces = [rows.take(at) for rows, at in zip(streams, chosen, strict=True)]
    tables = [[table for table, _ in taken] for taken in pieces]
    schema = schema.learn(tables, positions, [s.n_rows for s in streams], infinities)
    train, test = (coded(rows, schema) for rows in streams)
    limit = _draw_limit(schema.width, n_centers)
    numbers: dict[Any, int] = {}
    drawn = [
        _stack(rows, taken, at, labels, numbers, limit, rng)
        for rows, taken, at, labels in zip((train, test), pieces, chosen, groups, strict=True)
    ]
    *draws, ranked = observe(
        drawn[0], drawn[1], [column.kind == "text" for column in schema.columns]
    )
    shares = [min(len(at), limit) / s.n_rows for at, s in zip(chosen, streams, strict=True)]
    first, second = (
        Sample(rows, draw, draw.whole_size(share), share)
        for rows, draw, share in zip((train, test), draws, shares, strict=True)
    )
    return Samples(schema, first, second, seeds, ranked)


def coded(sample: RowStream, schema: Schema) -> RowStream:
    """Check the sample's columns against the schema, and add the step that codes its rows."""
    positions = schema.positions(sample.names, sample.n_columns, sample.role)
    return sample.then(partial(schema.code, positions, sample.role), schema.width)


def choose_rows(n_rows: int, limit: int, rng: np.random.Generator) -> Indices:
    """Return all positions, or ``limit`` random ones, in order."""
    if n_rows <= limit:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, limit, replace=False))


def _draw_limit(width: int, n_centers: int) -> int:
    affordable = min(MAX_DRAWN_ROWS, _MAX_DRAWN_CELLS // max(width, n_centers))
    return max(affordable, _MIN_DRAWN_ROWS, n_centers)


def _stack(
    sample: RowStream,
    pieces: list[Part],
    positions: Indices,
    labels: RowStream | None,
    numbers: dict[Any, int],
    limit: int,
    rng: np.random.Generator,
) -> Drawn:
    rows, weight = sample.through_steps(pieces)
    keep = choose_rows(len(rows), limit, rng)
    keep = keep[weight[keep] > 0]
    if not len(keep):
        raise ValueError(
            f"{weight_name(sample.role)} is 0 on nearly every row. Leave those rows out."
        )
    group = None if labels is None else read_groups(labels, positions[keep], numbers)
    rows = rows if len(keep) == len(rows) else rows.take(keep, axis=0)
    return Drawn(rows, weight[keep], group, positions[keep], sample.n_rows)


def open_samples(
    X_train: Any,
    X_test: Any,
    train_weight: Any = None,
    test_weight: Any = None,
    train_groups: Any = None,
    test_groups: Any = None,
) -> tuple[RowStream, RowStream, Groups]:
    """Return what :func:`prepare` takes. Call it straight from the function that the user calls."""
    train = open_rows(X_train, "X_train", train_weight)
    test = open_rows(X_test, "X_test", test_weight)
    groups = open_groups(train_groups, train), open_groups(test_groups, test)
    warn_if_reordered(train_weight, "train_weight", X_train, "X_train")
    warn_if_reordered(test_weight, "test_weight", X_test, "X_test")
    warn_if_reordered(train_groups, "train_groups", X_train, "X_train")
    warn_if_reordered(test_groups, "test_groups", X_test, "X_test")
    return train, test, groups


def warn_if_reordered(values: Any, name: str, table: Any, role: str, stacklevel: int = 4) -> None:
    """Warn if pandas would match ``values`` to the table's rows otherwise than by position."""
    if values is None or not (_has_index(values) and _has_index(table)):
        return
    if values.index.equals(table.index):
        return
    if values.index.nlevels == table.index.nlevels and values.index.isin(table.index).all():
        names = ", ".join(repr(name) for name in table.index.names if name is not None)
        warnings.warn(
            f"{name} has the index{f' ({names})' * bool(names)} of {role} in another order, but "
            f"is matched by position. Pass {name}.loc[{role}.index] to match by the index, or "
            f"{name}.to_numpy() if the positions are right.",
            UserWarning,
            stacklevel=stacklevel,
        )


def _has_index(data: Any) -> bool:
    return nw.dependencies.is_pandas_series(data) or nw.dependencies.is_pandas_dataframe(data)
