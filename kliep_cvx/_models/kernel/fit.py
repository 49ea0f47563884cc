"""From prepared samples and their features to a ratio of kernels."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from kliep_solvers import Problem

from ..._data.prepare import Samples, coded
from ..._data.stream import RowStream
from ..._features.interface import FeatureMap, Features
from ..._progress import Progress
from ..._types import Floats
from ..interface import Solved, training_weights
from .basis import Basis
from .centers import CenterPool, given_pool, landmark_pool
from .lcv import Grid, Validation, cross_validate
from .model import KernelModel, KernelRatio
from .problem import build_problem
from .settings import Settings

_MAX_CACHED_CELLS = 5_000_000  # 40 MB of points; more are placed again in each pass


@dataclass(frozen=True)
class Tuned:
    """The final problem, and what was chosen on the way to it."""

    problem: Problem
    basis: Basis
    centers: Floats  # as coded rows
    validation: Validation
    train_points: RowStream


def fit_kernels(
    samples: Samples, features: Features, settings: Settings, progress: Progress
) -> Solved[KernelModel]:
    """Tune the program, and solve it once with the user's solver."""
    tuned = tune(samples, features, settings, progress)
    solution = settings.final.solve(tuned.problem)
    table = tuned.validation.table()
    for name, value in {"smoothing": settings.smoothing, **features.details}.items():
        table[name] = np.full(len(table["sigma"]), value)
    ratio = KernelRatio(features.map, tuned.basis, solution.log_alpha)
    log_weights = tuned.train_points.then(partial(ratio.basis.log_ratio, ratio.log_alpha), 1)
    return Solved(
        KernelModel(ratio, tuned.centers, features.scale, solution, table),
        training_weights(log_weights, settings.max_weight),
        tuned.validation.trouble,
    )


def tune(samples: Samples, features: Features, settings: Settings, progress: Progress) -> Tuned:
    """Choose the centres and the width, and state the problem on every row."""
    train, test = samples.train, samples.test
    pool = _center_pool(samples, features, settings.centers)
    counts = settings.center_counts(test.rows.n_rows)
    counts = list(dict.fromkeys(min(count, len(pool.points)) for count in counts))
    if settings.sigmas:
        sigmas, penalties = settings.sigmas, np.zeros(len(settings.sigmas))
    else:
        sigmas, penalties = features.lengths(pool.points)
    family = partial(
        Basis, constant=settings.constant, tilt_until=features.tilt_until(settings.max_weight)
    )
    grid = Grid(family, sigmas, penalties, counts, pool, train.draw, test.draw, *features.held_out)
    validation = cross_validate(grid, settings, progress)

    best = validation.order[0]
    chosen = pool.choose(validation.n_centers[best])
    train_points = _placed(train.rows, features.map)
    problem, basis = build_problem(
        train_points,
        _placed(test.rows, features.map),
        family(pool.points[chosen], float(validation.sigma[best])),
        settings.smoothing / train.size,
        settings.max_weight,
    )
    return Tuned(problem, basis, pool.coded[chosen], validation, train_points)


def _center_pool(samples: Samples, features: Features, given: RowStream | None) -> CenterPool:
    if given is None:
        return landmark_pool(samples.test.draw, features)
    given = coded(given, samples.schema)
    rows = given.through_steps(given.take(np.arange(given.n_rows)))[0]
    return given_pool(samples.test.draw, rows, features.map.place(rows))


def _placed(rows: RowStream, features: FeatureMap) -> RowStream:
    points = rows.then(features.place, features.n_dimensions)
    small = features.n_dimensions == 1 or rows.n_rows * features.n_dimensions <= _MAX_CACHED_CELLS
    return points.cached() if small else points
