"""Open the training and the test sample together, and draw the rows that the search sees."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._types import Floats, Indices
from .observations import Observations, observe
from .sample import Part, Sample, weight_name
from .schema import Schema, numeric_schema

_MAX_DRAWN_ROWS = 20_000
_MIN_DRAWN_ROWS = 2_000
_MAX_DRAWN_CELLS = 4_000_000


@dataclass(frozen=True)
class Side:
    """One sample: all its rows, coded, and the observations drawn from them."""

    sample: Sample
    seen: Observations
    size: float  # the effective number of independent rows in the whole sample


def open_pair(
    train: Sample, test: Sample, n_centers: int, rng: np.random.Generator
) -> tuple[Schema, Side, Side]:
    """Learn the schema from a draw of both samples, and code them by it."""
    samples = train, test
    schema = numeric_schema(train.names, train.n_columns)
    positions = [schema.positions(s.names, s.n_columns, s.role) for s in samples]
    limit = _draw_limit(schema.width, n_centers)
    draws = [sample.take(choose_rows(sample.n_rows, limit, rng)) for sample in samples]
    schema = schema.learn([[table for table, _ in draw] for draw in draws], positions)
    train, test = (coded(sample, schema) for sample in samples)
    limit = _draw_limit(schema.width, n_centers)
    seen = observe(*_stack(train, draws[0], limit, rng), *_stack(test, draws[1], limit, rng))
    sides = [
        Side(sample, rows, rows.size * max(1, sample.n_rows / limit))
        for sample, rows in zip((train, test), seen, strict=True)
    ]
    return schema, sides[0], sides[1]


def coded(sample: Sample, schema: Schema) -> Sample:
    """Check the sample's columns against the schema, and add the step that codes its rows."""
    positions = schema.positions(sample.names, sample.n_columns, sample.role)
    return sample.then(partial(schema.code, positions, sample.role), schema.width)


def choose_rows(n_rows: int, limit: int, rng: np.random.Generator) -> Indices:
    """Return all positions, or ``limit`` random ones, in order."""
    if n_rows <= limit:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, limit, replace=False))


def _draw_limit(width: int, n_centers: int) -> int:
    affordable = min(_MAX_DRAWN_ROWS, _MAX_DRAWN_CELLS // max(width, n_centers))
    return max(affordable, _MIN_DRAWN_ROWS, n_centers)


def _stack(
    sample: Sample, draw: list[Part], limit: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    rows, weight = sample.through_steps(draw)
    keep = choose_rows(len(rows), limit, rng)
    keep = keep[weight[keep] > 0]
    if not len(keep):
        raise ValueError(
            f"{weight_name(sample.role)} is 0 on nearly every row. Leave those rows out."
        )
    return rows.take(keep, axis=0), weight[keep]
