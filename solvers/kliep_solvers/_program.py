"""What `solve` and `compare` need of a convex program, and the errors that it may raise."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from ._numerics import Floats
from ._solution import Solution

if TYPE_CHECKING:
    import cvxpy as cp

# The arguments of a problem that a solver must declare before it is handed one that uses them.
CONSTRAINTS = ("max_weight", "min_weight", "min_effective_share", "constraints")


class ConvergenceWarning(UserWarning):
    """A solver's answer is feasible, but its duality gap is above the tolerance."""


class SolverError(RuntimeError):
    """A solver gave no point that can be turned into weights."""


class UnusablePointError(Exception):
    """A point is beyond repair. The message continues a sentence that begins with the solver."""


class InfeasibleError(ValueError):
    """No weights on the training rows meet the targets or the constraints.

    Attributes
    ----------
    direction : ndarray of shape (n_features,) or None
        For targets, the proof: along it, they lie beyond what any weights can reach.
    slack : ndarray of shape (n_features,) or None
        For targets, a slack that would do, within about 1% of the smallest.
    """

    def __init__(self, message: str, direction: Any = None, slack: Any = None) -> None:
        super().__init__(message)
        self.direction, self.slack = direction, slack


class Answer(NamedTuple):
    """A solver's point, before repair and without a certificate."""

    x: Any
    iterations: int = 0
    status: str = "returned"
    findings: Any = None  # work that the program's certificate need not repeat


class Certificate(NamedTuple):
    """A repaired point and its proof, in the terms of `Solution`."""

    x: Floats
    log_alpha: Floats
    objective: float
    gap: float
    certified: bool
    violation: float
    multipliers: dict[str, float]


class Program(ABC):
    """A convex problem that repairs and certifies any solver's point by itself."""

    _name: ClassVar[str]  # what a solver declares in order to be handed these problems
    _nouns: ClassVar[tuple[str, str]]  # what the two numbers of its shape count
    _fewer_columns: ClassVar[str]  # the advice if it has too many columns for every solver
    _solution_type: ClassVar[type[Solution]] = Solution

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The rows that the objective sums over, and the variables."""

    def __repr__(self) -> str:
        given = "".join(f", {name}={getattr(self, name)!r}" for name in self._constraint_names)
        return f"{type(self).__name__}(shape={self.shape}{given})"

    @property
    def _constraint_names(self) -> tuple[str, ...]:
        return tuple(name for name in CONSTRAINTS if getattr(self, name, None) is not None)

    @abstractmethod
    def _forced_answer(self) -> Answer | None:
        """Return the answer, if the constraints leave a solver no choice."""

    @abstractmethod
    def _certify(self, answer: Answer, tol: float) -> Certificate:
        """Repair a point and bound its distance from the optimum, or raise `UnusablePointError`."""

    @abstractmethod
    def _distance(self, x: Floats, other: Floats) -> float:
        """Return the share of the training weight that two points put on different rows."""


def check_bounds(floor: Any, cap: Any) -> None:
    """Refuse bounds that weights with a mean of 1 cannot keep."""
    if cap is not None and not (isinstance(cap, Real) and 1 <= float(cap) < np.inf):
        raise ValueError(f"max_weight must be finite and at least 1, the mean; got {cap!r}.")
    if floor is not None and not (isinstance(floor, Real) and 0 <= float(floor) <= 1):
        raise ValueError(f"min_weight must be from 0 to 1, the mean; got {floor!r}.")


def checked_point(point: Any, length: int, each: str) -> Floats:
    """Return what a solver returned as an array, if it has a number for each variable."""
    try:
        x = np.asarray(point, dtype=float)
    except (TypeError, ValueError):
        x = np.empty(())
    if x.shape != (length,):
        raise UnusablePointError(
            f"must return an array of {length} numbers, one for each {each}; "
            f"it returned {type(point).__name__} of shape {x.shape}."
        )
    return x


@dataclass(frozen=True, eq=False)
class CvxpyModel:
    """The parts of a :class:`Problem` as cvxpy objects.

    A :class:`LogLinearProblem` gives its dual: ``variable`` is then the weights themselves,
    ``objective`` minimises their divergence from the base, and ``constraints`` hold the targets.

    Attributes
    ----------
    variable : cvxpy.Variable
        The point ``x``. After a solve, ``problem.weights(variable.value)`` gives the weights.
    objective : cvxpy.Maximize
        Its value is comparable with ``Solution.objective``.
    constraints : list of cvxpy.Constraint
        The simplex, and the problem's constraints on every training row.
    weights : cvxpy.Expression or None
        The training weights times ``mean_weight``; None without ``train_log_kernel``.
    mean_weight : cvxpy.Expression
        1 without smoothing, and less with it. ``weights <= 3 * mean_weight`` is right for both.
    """

    variable: "cp.Variable"
    objective: "cp.Maximize | cp.Minimize"
    constraints: "list[cp.Constraint]"
    weights: "cp.Expression | None"
    mean_weight: "cp.Expression"
