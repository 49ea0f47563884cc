"""Choose the slack by likelihood cross validation, on a draw of the rows."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from kliep_solvers import InfeasibleError, LogLinearProblem, SolverError

from ..._sampling.design import Tables
from ..._sampling.folds import Split, folds
from ..._sampling.samples import Samples, coded
from ..._sampling.subsample import Subsample
from ..._tables.stream import RowStream
from ..._types import Floats
from .program import Balancing, Settings


class Validation(NamedTuple):
    """Each candidate's score in each fold: minus infinity where its targets were impossible."""

    slack: Floats
    scores: Floats
    trouble: str | None = None

    @property
    def order(self) -> list[int]:
        """The best candidate first. Of equals, the larger slack gives the steadier weights."""
        if len(self.slack) == 1:
            return [0]
        return np.lexsort((-self.slack, -self.scores.mean(axis=1))).tolist()

    def table(self) -> dict[str, np.ndarray]:
        mean, spread, rank = self.scores[0], self.scores[0], np.ones(1, dtype=int)
        if len(self.slack) > 1:
            mean, rank = self.scores.mean(axis=1), np.argsort(self.order) + 1
            spread = np.where(np.isfinite(self.scores), self.scores, np.nan).std(axis=1)
        return {
            "slack": self.slack,
            "mean_score": mean,
            "std_score": spread,
            "rank": rank,
        }


@dataclass(frozen=True)
class _Side:
    """One sample's rows as they were drawn."""

    subsample: Subsample
    matrix: Floats
    log_base: Floats

    def shares(self, split: Split) -> tuple[Floats, Floats]:
        """Hand each distinct row's two weights on to the drawn rows that it stands for."""
        draw = self.subsample
        part = draw.origin_share / draw.share[draw.origin]
        fitted, held_out = (half[draw.origin] * part for half in split)
        if not (fitted.any() and held_out.any()):
            raise ValueError("cv left a fold without rows. Use fewer folds.")
        return fitted / fitted.sum(), held_out / held_out.sum()


def cross_validate(
    program: Balancing, tables: Tables, samples: Samples, settings: Settings
) -> Validation:
    """Score the mean log weight of held-out test rows, with mean 1 on held-out training rows.

    That mean depends on the test rows only through their means, so margins can stand in for them.
    """
    rng, draws = settings.seeds.stream("folds"), [side.subsample for side in samples.sides]
    sides = list(map(partial(_side, program), tables.sides, draws))
    if len(draws) == 1:
        splits = [(split, split) for _, split in _folds(draws[0], draws[0], settings, rng, False)]
    else:
        splits = _folds(draws[0], draws[1], settings, rng, True)
    slacks = np.array(settings.slacks)
    results = [[_score(sides, pair, s, settings) for pair in splits] for s in slacks]
    trouble = next((text for row in results for _, text in row if text), None)
    return Validation(slacks, np.array([[score for score, _ in row] for row in results]), trouble)


def _folds(
    train: Subsample, test: Subsample, settings: Settings, rng: np.random.Generator, both: bool
) -> list[tuple[Split, Split]]:
    units = min(train.n_clusters, test.n_clusters)
    if not hasattr(settings.cv, "split") and units < settings.cv:
        raise ValueError(
            f"A sample has only {units} rows or groups, too few for cv={settings.cv} folds. Lower "
            "cv, or give one slack, which needs no folds."
        )
    return folds(train, test, settings.cv, rng, both)


def _side(program: Balancing, rows: RowStream, draw: Subsample) -> _Side:
    cells = coded(rows, program.schema).through_steps(rows.take(draw.positions))[0]
    log_base = np.zeros(len(cells)) if program.base is None else program.base.log_weights(cells)
    return _Side(draw, program.features.differences(cells), log_base)


def _score(
    sides: list[_Side], splits: tuple[Split, Split], slack: float, settings: Settings
) -> tuple[float, str | None]:
    train, test = sides[0], sides[1] if len(sides) == 2 else None
    fitted, held_out = train.shares(splits[0])
    target, scored = np.zeros(train.matrix.shape[1]), None
    if test is not None:
        aimed_at, scored = test.shares(splits[1])
        target = aimed_at @ test.matrix
    problem = LogLinearProblem(
        train.matrix - target,
        slack=slack,
        train_weight=fitted,
        log_base=train.log_base,
        max_weight=settings.max_weight,
    )
    try:
        solution = settings.method.solve(problem)
    except InfeasibleError:
        return -np.inf, None
    except SolverError as error:
        return -np.inf, str(error)
    # Margins cannot say how much of the population lies above the cap, so they score without it.
    ceiling = np.inf if test is None else np.log(settings.max_weight or np.inf)
    logs = [
        np.minimum(
            (side.matrix - target) @ solution.x + side.log_base + solution.log_alpha, ceiling
        )
        for side in sides
    ]
    gain = solution.log_alpha[0] if scored is None else scored @ logs[1]
    used = held_out > 0
    return float(gain - logsumexp(logs[0][used], b=held_out[used])), solution.advice or None
