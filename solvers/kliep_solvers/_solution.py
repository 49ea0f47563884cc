"""The certified result of a solve."""

from dataclasses import InitVar, dataclass, field

from ._rows import Floats

USUAL_REMEDY = "Use solver='auto', or raise tol or the solver's iteration limit."


@dataclass(frozen=True, eq=False)
class Solution:
    """A feasible point and a proof of how far from the optimum it can be.

    Attributes
    ----------
    x : ndarray of shape (n_basis,)
        The point on the simplex.
    log_alpha : ndarray of shape (n_basis,)
        Log coefficients that give a mean training weight of 1; ``-inf`` where unused.
    objective : float
        The program's objective at ``x``: J, or with smoothing, J before the final rescaling.
    gap : float
        Upper bound on the optimum minus ``objective``.
    certified : bool
        Whether ``gap`` is within the tolerance.
    violation : float
        The largest constraint violation of the solver's point, before it was repaired.
    iterations : int
        The solver's own count; 0 if it reports none.
    seconds : float
        Time to solve and certify.
    solver : str
        The solver's name.
    status : str
        The backend's own last word. Nothing relies on it.
    remedy : str
        The solver's part of :attr:`advice`. It is not a field, and so is not saved.
    """

    x: Floats = field(repr=False)
    log_alpha: Floats = field(repr=False)
    objective: float
    gap: float
    certified: bool
    violation: float
    iterations: int
    seconds: float
    solver: str
    status: str
    remedy: InitVar[str] = USUAL_REMEDY

    def __post_init__(self, remedy: str) -> None:
        object.__setattr__(self, "remedy", remedy)

    @property
    def advice(self) -> str:
        """Why the answer is not certified and what to do; empty if it is certified."""
        if self.certified:
            return ""
        return (
            f"Solver {self.solver!r} stopped with a duality gap of {self.gap:.3g}, above the "
            f"tolerance (status: {self.status}). The weights are valid, but their objective may "
            f"be that far below the optimum. {self.remedy}"  # type: ignore[attr-defined]
        )
