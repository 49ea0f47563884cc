"""Open the training and the test sample together, and draw the rows that the search sees."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._types import Floats, Indices
from .design import Draw, observe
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


@dataclass(frozen=True)
class Samples:
    """All that the later steps know of the user's data."""

    schema: Schema
    train: Sample
    test: Sample
    seeds: Seeds


def prepare(train: RowStream, test: RowStream, seeds: Seeds, n_centers: int = 1) -> Samples:
    """Learn the schema from a draw of both samples, and code them by it."""
    streams, rng = (train, test), seeds.stream("draw")
    schema = numeric_schema(train.names, train.n_columns)
    positions = [schema.positions(s.names, s.n_columns, s.role) for s in streams]
    limit = _draw_limit(schema.width, n_centers)
    pieces = [rows.take(choose_rows(rows.n_rows, limit, rng)) for rows in streams]
    schema = schema.learn([[table for table, _ in taken] for taken in pieces], positions)
    train, test = (coded(rows, schema) for rows in streams)
    limit = _draw_limit(schema.width, n_centers)
    draws = observe(*_stack(train, pieces[0], limit, rng), *_stack(test, pieces[1], limit, rng))
    first, second = (
        Sample(rows, draw, draw.size * max(1, rows.n_rows / limit))
        for rows, draw in zip((train, test), draws, strict=True)
    )
    return Samples(schema, first, second, seeds)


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
    sample: RowStream, draw: list[Part], limit: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    rows, weight = sample.through_steps(draw)
    keep = choose_rows(len(rows), limit, rng)
    keep = keep[weight[keep] > 0]
    if not len(keep):
        raise ValueError(
            f"{weight_name(sample.role)} is 0 on nearly every row. Leave those rows out."
        )
    return rows.take(keep, axis=0), weight[keep]
