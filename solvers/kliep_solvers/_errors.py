"""What the package warns and raises, besides ValueError."""


class ConvergenceWarning(UserWarning):
    """A solver's answer is feasible, but its duality gap is above the tolerance."""


class SolverError(RuntimeError):
    """A solver gave no point that can be turned into weights."""
