"""What the package warns and raises, besides ValueError."""

from typing import Any


class ConvergenceWarning(UserWarning):
    """A solver's answer is feasible, but its duality gap is above the tolerance."""


class SolverError(RuntimeError):
    """A solver gave no point that can be turned into weights."""


class InfeasibleError(ValueError):
    """No weights on the training rows meet the targets.

    Attributes
    ----------
    direction : ndarray of shape (n_features,)
        The proof: along it, the targets lie beyond what any weights can reach.
    slack : ndarray of shape (n_features,)
        A slack that would do, within about 1% of the smallest.
    """

    def __init__(self, message: str, direction: Any = None, slack: Any = None) -> None:
        super().__init__(message)
        self.direction, self.slack = direction, slack
