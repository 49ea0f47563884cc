"""From two samples to the one convex program that gives the weights."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from tqdm import tqdm

from kliep_solvers import Problem, check_size

from ._centers import CenterPool, axis_pool, given_pool, sampled_pool
from ._data.observations import Observations
from ._data.pair import Side, coded, open_pair
from ._data.sample import Sample, open_sample
from ._data.schema import Schema
from ._kernel import Basis, build_problem
from ._lcv import Grid, Validation, cross_validate
from ._search.axis import Axis, Shift, find_shift
from ._settings import Settings, check_center_count
from ._space import ColumnSpace, column_space
from ._types import Floats

_AXIS_WIDTHS = (0.35, 0.6, 0.9, 1.3)
_AXIS_PENALTIES = np.array([6, 4, 0, 6])
_FEW_POSITIONS = 16
_DISTANCE_WIDTHS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0)
_MAX_CACHED_CELLS = 5_000_000


@dataclass(frozen=True)
class Program:
    """The final problem, and what was chosen on the way to it."""

    problem: Problem
    schema: Schema
    train: Side
    test: Side
    space: Axis | ColumnSpace
    shift: Shift | None
    validation: Validation
    centers: Floats  # coded rows
    basis: Basis


def state_program(train_rows: Sample, test_rows: Sample, settings: Settings, bar: tqdm) -> Program:
    """Choose the space, the centres and the width, and state the problem on every row."""
    given = None if settings.centers is None else open_sample(settings.centers, "centers")
    counts = [given.n_rows] if given else settings.center_counts(test_rows.n_rows)
    check_center_count(max(counts))
    check_size(settings.final.solver, test_rows.n_rows, max(counts))
    schema, train, test = open_pair(train_rows, test_rows, max(counts), settings.rng)

    shift = None
    space: Axis | ColumnSpace
    if settings.learns_axis:
        shift = find_shift(schema, train.seen, test.seen, settings.rng, quick=False)
        space = shift.axis
        train_points, test_points = shift.held_out_train[:, None], shift.held_out_test[:, None]
    else:
        space = column_space(schema, train.seen, test.seen, settings.standardize)
        train_points, test_points = space.place(train.seen.rows), space.place(test.seen.rows)
    bar.update()

    pool = _center_pool(given and coded(given, schema), space, test.seen, settings.rng)
    counts = list(dict.fromkeys(min(count, len(pool.points)) for count in counts))
    if shift:
        sigmas, penalties = _axis_widths(shift, train.seen, test.seen, pool)
    else:
        sigmas = settings.sigmas or _distance_widths(test_points, pool)
        penalties = np.zeros(len(sigmas))
    grid = Grid(sigmas, penalties, counts, pool, train.seen, test.seen, train_points, test_points)
    validation = cross_validate(grid, settings, bar)

    best = validation.order[0]
    chosen = pool.choose(validation.n_centers[best])
    basis = Basis(pool.points[chosen], float(validation.sigma[best]), settings.constant)
    problem, basis = build_problem(
        _placed(train.sample, space),
        _placed(test.sample, space),
        basis,
        settings.smoothing / train.size,
        settings.max_weight,
    )
    return Program(
        problem, schema, train, test, space, shift, validation, pool.coded[chosen], basis
    )


def _center_pool(
    given: Sample | None, space: Axis | ColumnSpace, test: Observations, rng: np.random.Generator
) -> CenterPool:
    if given:
        rows = given.through_steps(given.take(np.arange(given.n_rows)))[0]
        return given_pool(test, rows, space.place(rows))
    points = space.place(test.rows)
    return axis_pool(test, points) if isinstance(space, Axis) else sampled_pool(test, points, rng)


def _distance_widths(points: Floats, pool: CenterPool) -> list[float]:
    distances = cdist(pool.points[:100], points[:: 1 + len(points) // 1000])
    distances = distances[(distances > 0) & (distances < np.inf)]
    return [f * float(np.median(distances)) for f in _DISTANCE_WIDTHS] if distances.size else [1.0]


def _axis_widths(
    shift: Shift, train: Observations, test: Observations, pool: CenterPool
) -> tuple[list[float], Floats]:
    """Return the widths to try on an axis, and the penalty of each."""
    if not shift.axis.terms:
        return [1.0], np.zeros(1)  # on a constant axis, every width gives equal weights
    positions = np.concatenate([shift.held_out_train, shift.held_out_test])
    spread = np.sqrt(np.cov(positions, aweights=np.concatenate([train.share, test.share]), ddof=0))
    # The axis is in nats: a stronger shift has more spread, but also a steeper ratio.
    sigmas = [factor * float(np.sqrt(spread)) for factor in _AXIS_WIDTHS]
    # Scores this close differ by chance, so a width must earn its distance from the usual best.
    penalties = _AXIS_PENALTIES * (1 / train.size + 1 / test.size)
    # On few positions even narrow kernels have little to overfit, so only ties need breaking.
    return sigmas, penalties if len(np.unique(pool.points)) > _FEW_POSITIONS else penalties / 20


def _placed(sample: Sample, space: Axis | ColumnSpace) -> Sample:
    points = sample.then(space.place, space.n_dimensions)
    small = space.n_dimensions == 1 or sample.n_rows * space.n_dimensions <= _MAX_CACHED_CELLS
    return points.cached() if small else points
