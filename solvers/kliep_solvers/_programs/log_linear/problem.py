"""Log-linear KLIEP, whose dual is entropy balancing."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from operator import add
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._checks import checked_shares
from ..._log_domain import LOG_CEILING
from ..._rows import Floats
from ..cvxpy_model import CvxpyModel
from .passes import Evaluation, Slack, evaluate
from .rows import Block, FeatureRows, HeldRows, StreamedRows, joined, positive


@dataclass(frozen=True, eq=False, repr=False)
class LogLinearProblem:
    """Find the weights nearest to a base under which every column's mean is within its slack of 0.

    Solvers return the coefficients ``x`` that maximise
    ``-log(share @ exp(log_base + matrix @ x)) - slack @ abs(x)``, up to a constant. The weights
    are proportional to ``exp(log_base + matrix @ x)``, and are then cut off at ``max_weight``.

    Parameters
    ----------
    differences : array of shape (n_train, n_features) or FeatureRows
        Each feature less its target, divided by its standard deviation. The slack and the
        tolerance are in these units.
    slack : float or array of shape (n_features,), default 0
        How far from 0 each weighted mean may be.
    train_weight : array, optional
        Non-negative row weights, on any scale. A ``FeatureRows`` carries its own.
    log_base : array, optional
        The log weights to start from, on any scale. A ``FeatureRows`` carries its own.
    max_weight : float, optional
        A cap of at least 1 on the weights, whose mean is 1.
    names : sequence of str, optional
        What to call each feature if the targets are impossible.
    """

    differences: Floats | FeatureRows
    _: KW_ONLY
    slack: Any = 0.0
    train_weight: Floats | None = None
    log_base: Floats | None = None
    max_weight: float | None = None
    names: Sequence[str] | None = None

    def __post_init__(self) -> None:
        store = partial(object.__setattr__, self)
        if not hasattr(self.differences, "reduce"):
            store("differences", np.asarray(self.differences, dtype=float))
        if len(shape := self.differences.shape) != 2 or 0 in shape:
            raise ValueError(f"differences must be a non-empty matrix, got shape {shape}.")
        if isinstance(self.differences, np.ndarray):
            if not np.isfinite(self.differences).all():
                raise ValueError("differences must be finite.")
        elif self.train_weight is not None or self.log_base is not None:
            raise ValueError("train_weight and log_base need differences to be an array.")
        if self.train_weight is not None:
            store("train_weight", checked_shares("train_weight", self.train_weight, shape[0]))
        if self.log_base is not None:
            store("log_base", log_base := np.asarray(self.log_base, dtype=float))
            if log_base.shape != shape[:1] or not np.isfinite(log_base).all():
                raise ValueError(f"log_base must be {shape[0]} finite numbers, one for each row.")
        slack = np.asarray(self.slack, dtype=float)
        if slack.shape not in ((), shape[1:]) or not all(0 <= s < np.inf for s in slack.flat):
            raise ValueError(f"slack must be one finite number of at least 0, or {shape[1]}.")
        store("slack", np.full(shape[1], slack))
        if self.max_weight is not None and not 1 <= self.max_weight < np.inf:
            raise ValueError(
                f"max_weight must be finite and at least 1, the mean; got {self.max_weight}."
            )
        if self.names is not None:
            store("names", tuple(self.names))
        if self.names is not None and len(self.names) != shape[1]:
            raise ValueError(f"names must have one entry for each of the {shape[1]} features.")

    def __repr__(self) -> str:
        return f"LogLinearProblem(shape={self.shape}, max_weight={self.max_weight})"

    @property
    def shape(self) -> tuple[int, int]:
        """Training rows and features."""
        n_rows, n_features = self.differences.shape
        return n_rows, n_features

    @property
    def matrix(self) -> Floats:
        """The differences as an array. A streamed problem is loaded whole."""
        return self._whole.matrix

    @property
    def share(self) -> Floats:
        """The weight of each row of :attr:`matrix`; they sum to 1, and some may be 0."""
        return self._whole.share

    @property
    def base(self) -> Floats:
        """Each row's share under the base weights; they sum to 1."""
        return self.share * np.exp(np.minimum(self._log_base, LOG_CEILING))

    def weights(self, x: ArrayLike) -> Floats:
        """Return the training weights, with mean 1, of the coefficients ``x``."""
        x = np.asarray(x, dtype=float)
        if x.shape != self.shape[1:] or not np.isfinite(x).all():
            raise ValueError(f"x must be {self.shape[1]} finite numbers, one for each feature.")
        weigh = partial(block_weights, x, self._evaluate(x).intercept, self.max_weight)
        if isinstance(self.differences, np.ndarray):
            return weigh(*self._whole)[0]
        return np.concatenate(self.differences.reduce(weigh, add))

    def to_cvxpy(self) -> CvxpyModel:
        """Return the dual program, over the weights, so that constraints on them can be added."""
        import cvxpy as cp

        weights, share = cp.Variable(self.shape[0], nonneg=True, name="weights"), self.share
        divergence = -share @ cp.entr(weights) - (share * self._log_base) @ weights
        means, exact = (share * self.matrix.T) @ weights, self.slack == 0
        constraints = [share @ weights == 1]
        if exact.any():
            constraints.append(means[exact] == 0)
        if not exact.all():
            constraints.append(cp.abs(means[~exact]) <= self.slack[~exact])
        if self.max_weight is not None:
            constraints.append(weights <= self.max_weight)
        if not share.all():  # nothing else would decide these
            constraints.append(weights[share == 0] == 1)
        return CvxpyModel(weights, cp.Minimize(divergence), constraints, weights, cp.Constant(1.0))

    def _evaluate(self, x: Floats, curvature: bool = False) -> Evaluation:
        return evaluate(self._rows, x, self.max_weight, curvature)

    @cached_property
    def _slack(self) -> Slack:
        return self.slack if np.count_nonzero(self.slack) else None

    @cached_property
    def _rows(self) -> HeldRows | StreamedRows:
        if isinstance(self.differences, np.ndarray):
            return HeldRows.of(positive(self._whole))
        return StreamedRows(self.differences)

    @cached_property
    def _whole(self) -> Block:
        if not isinstance(self.differences, np.ndarray):
            return joined(self.differences.reduce(_keep, add))
        n_rows, share = self.shape[0], self.train_weight
        share = np.full(n_rows, 1 / n_rows) if share is None else share
        return Block(self.differences, share, self.log_base)

    @cached_property
    def _log_mean_base(self) -> float:
        if isinstance(self.differences, np.ndarray) and self.log_base is None:
            return 0.0
        return float(self._rows.reduce(_log_base_mass, _log_add))

    @property
    def _log_base(self) -> Floats:
        """The log base weights, scaled to a mean weight of 1."""
        log_base = self._whole.log_base
        return np.zeros(self.shape[0]) if log_base is None else log_base - self._log_mean_base


def _keep(matrix: Floats, share: Floats, log_base: Floats | None) -> list[Block]:
    return [Block(matrix, share, log_base)]


def block_weights(x: Floats, intercept: float, cap: float | None, *block: Any) -> list[Floats]:
    weights = np.exp(np.clip(Block(*block).log_weights(x) + intercept, -LOG_CEILING, LOG_CEILING))
    return [weights if cap is None else np.minimum(weights, cap)]


def _log_base_mass(block: Block) -> float:
    if block.log_base is None:
        return float(np.log(block.share.sum()))
    top = block.log_base.max()
    return float(top + np.log(block.share @ np.exp(block.log_base - top)))


def _log_add(one: float, two: float) -> float:
    return float(np.logaddexp(one, two))
