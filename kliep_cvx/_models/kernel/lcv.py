"""Likelihood cross validation of the kernel width and the number of centres."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from kliep_solvers import Problem, SolverError

from ..._data.design import Draw
from ..._data.folds import Split, folds
from ..._progress import Progress
from ..._types import Floats
from ..interface import finite_exp
from ..settings import Method
from .basis import Basis, log_sum
from .centers import CenterPool
from .settings import Settings

_AXIS_FOLD_CENTERS = 32
_LARGEST_SCORE = 1e150  # its square is still a finite number


@dataclass(frozen=True)
class Grid:
    """The candidates, and the observations and their points to try them on."""

    sigmas: list[float]
    penalties: Floats  # for each width, what is taken off its mean score before ranking
    counts: list[int]
    pool: CenterPool
    train: Draw
    test: Draw
    train_points: Floats
    test_points: Floats


@dataclass(frozen=True)
class Validation:
    """Every candidate's scores, and what went wrong in the first fold that had trouble."""

    sigma: Floats
    n_centers: Any
    penalty: Floats
    scores: Floats  # a row for each candidate and a column for each fold
    trouble: str | None = None

    @property
    def mean(self) -> Floats:
        return self.scores.mean(axis=1) if self.scores.size else np.full(len(self.sigma), np.nan)

    @property
    def order(self) -> Any:
        """Candidates from best to worst; NaN is last, and a tie goes to the wider kernel."""
        return np.lexsort((-self.sigma, self.penalty - self.mean))

    def table(self) -> dict[str, Any]:
        """Return columns of equal length, for ``cv_results_``."""
        finite = np.clip(self.scores, -_LARGEST_SCORE, _LARGEST_SCORE)
        return {
            "sigma": self.sigma,
            "n_centers": self.n_centers,
            "mean_score": self.mean,
            "std_score": finite.std(axis=1) if finite.size else self.mean,
            "penalty": self.penalty,
            "rank": np.argsort(self.order) + 1,
            **{f"split{fold}_score": scores for fold, scores in enumerate(self.scores.T)},
        }


def cross_validate(grid: Grid, settings: Settings, progress: Progress) -> Validation:
    """Score every candidate on every fold. A lone candidate needs no folds."""
    sigma, penalty = np.tile([grid.sigmas, grid.penalties], len(grid.counts))
    n_centers = np.repeat(grid.counts, len(grid.sigmas))
    if len(sigma) == 1:
        return Validation(sigma, n_centers, penalty, np.empty((1, 0)))
    rng = settings.seeds.stream("folds")
    splits = folds(grid.train, grid.test, settings.cv, rng, settings.holdout_train)
    # On one axis, a few dozen centres score a width as well as any larger number would.
    counts = grid.counts
    if grid.pool.evenly and len(counts) == 1:
        counts = [min(counts[0], _AXIS_FOLD_CENTERS)]
    tasks = [
        delayed(_score_widths)(
            grid.sigmas,
            grid.pool.points[grid.pool.choose(count, grid.pool.allowed(grid.test, test))],
            _Fold(grid.train_points, train, grid.test_points, test),
            settings.constant,
            settings.smoothing / grid.train.size / train.fitted.sum(),
            settings.folds,
        )
        for count in counts
        for train, test in splits
    ]
    progress.expect(len(tasks))
    scores, trouble = [], None
    # Processes, whatever joblib is set to: cvxpy is not thread-safe.
    for fold_scores, failure in Parallel(settings.n_jobs, "loky", return_as="generator")(tasks):
        scores.append(fold_scores)
        trouble = trouble or failure
        progress.step()
    by_count = np.reshape(scores, (len(grid.counts), len(splits), len(grid.sigmas)))
    result = Validation(sigma, n_centers, penalty, np.hstack(list(by_count)).T, trouble)
    if np.isnan(result.mean).all():
        raise SolverError(
            f"Solver {settings.folds.solver.name!r} gave no finite score for any candidate. "
            "Try wider kernels, or sigma='auto' with solver='auto'."
        )
    return result


@dataclass(frozen=True)
class _Fold:
    train_points: Floats
    train: Split
    test_points: Floats
    test: Split

    def problem(self, basis: Basis, smoothing: float, start: Floats | None) -> Problem:
        train, train_share = _part(self.train_points, self.train.fitted)
        test, test_share = _part(self.test_points, self.test.fitted)
        log_mass = log_sum(basis.log_kernel(train), train_share)
        return Problem(
            basis.log_kernel(test),
            log_mass,
            test_weight=test_share,
            smoothing=smoothing,
            start=start,
        )

    def score(self, basis: Basis, log_alpha: Floats) -> float:
        """Return the held-out mean log weight, less the excess of held-out training weight."""
        test, share = _part(self.test_points, self.test.held_out)
        score = share @ basis.log_ratio(log_alpha, test)
        if self.train.held_out.any():
            train, share = _part(self.train_points, self.train.held_out)
            score += 1 - share @ finite_exp(basis.log_ratio(log_alpha, train))
        return float(score)


def _part(points: Floats, weight: Floats) -> tuple[Floats, Floats]:
    if not weight.any():
        raise ValueError("cv gave a fold with no rows on one side. Use fewer folds.")
    return points[weight > 0], weight[weight > 0] / weight.sum()


def _score_widths(
    sigmas: list[float],
    centers: Floats,
    fold: _Fold,
    constant: bool,
    smoothing: float,
    method: Method,
) -> tuple[Floats, str | None]:
    """Score one fold from wide to narrow, starting each solve from the last."""
    scores, start, trouble = np.full(len(sigmas), np.nan), None, None
    for index in np.argsort(sigmas)[::-1]:
        basis = Basis(centers, sigmas[index], constant)
        problem = fold.problem(basis, smoothing, start)
        try:
            solution = method.solve(problem)
        except SolverError as error:
            trouble = f"At sigma={sigmas[index]:.3g}: {error}"
            continue
        scores[index], start = fold.score(basis, solution.log_alpha), solution.x
        if not solution.certified:
            trouble = f"At sigma={sigmas[index]:.3g}: {solution.advice}"
    return scores, trouble
