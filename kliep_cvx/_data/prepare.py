"""Open the training and the test sample together, and draw the rows that the search sees."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._types import Indices
from .design import Draw, Drawn, observe
from .groups import Groups, read_groups
from .ranks import Ranked
from .row_weights import weight_name
from .schema import Schema, numeric_schema
from .seeds import Seeds
from .stream import Part, RowStream

MAX_DRAWN_ROWS = 20_000  # the weight error of a simple shift is near 0.01 by then
_MIN_DRAWN_ROWS = 2_000  # however wide the table, fewer would miss common shifts
_MAX_DRAWN_CELLS = 4_000_000  # 32 MB a side for each copy that the search makes


@dataclass(frozen=True)
class Sample:
    """One sample: all its rows, coded, and a draw from them that fits in memory."""

    rows: RowStream
    draw: Draw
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
