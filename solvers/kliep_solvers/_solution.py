"""The certified result of a solve, and its table for a notebook."""

from collections.abc import Iterable, Sequence
from dataclasses import InitVar, dataclass, field
from html import escape

from ._numerics import Floats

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
    multipliers : dict
        The price of each constraint, by name: the gain in the objective for each unit that it is
        eased. It is 0 for a constraint that does not bind.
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
    multipliers: dict[str, float] = field(default_factory=dict)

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

    def _repr_html_(self) -> str:
        rows = [
            ("objective", f"{self.objective:.9g}"),
            ("gap", f"{self.gap:.1e}"),
            ("certified", "yes" if self.certified else "no"),
            ("violation", f"{self.violation:.1e}"),
            ("iterations", str(self.iterations)),
            ("seconds", f"{self.seconds:.4f}"),
            ("status", self.status),
            *((f"price of {name}", f"{price:.4g}") for name, price in self.multipliers.items()),
        ]
        return html_table(("solver", self.solver), rows, self.advice)


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]], note: str) -> str:
    """Lay out text, which stays text. The last cell of a short row takes the remaining columns."""

    def line(cells: Sequence[str], tag: str) -> str:
        spans = [*[1] * (len(cells) - 1), len(header) - len(cells) + 1]
        return "".join(
            f'<{tag} colspan="{span}">{escape(cell)}</{tag}>'
            for cell, span in zip(cells, spans, strict=True)
        )

    body = "".join(f"<tr>{line(row, 'td')}</tr>" for row in rows)
    table = f"<table><thead><tr>{line(header, 'th')}</tr></thead><tbody>{body}</tbody></table>"
    # The classes keep a notebook from reading dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{escape(note)}</p></div>'
