"""The program in cvxpy's terms, for users who add constraints of their own."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import cvxpy as cp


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
        The simplex, and the cap on every training row if there is one.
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
