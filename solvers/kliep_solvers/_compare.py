"""Run several solvers on one problem and tabulate their answers."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any

from ._built_in import REFERENCES
from ._programs import program_of
from ._programs.program import AnyProblem
from ._registry import SolverLike, available_solvers, get_solver, takes
from ._solution import Solution
from ._solve import check_tol, solve


@dataclass(frozen=True)
class ComparisonRow:
    """One solver's result. If it failed, ``error`` says why and the numbers are NaN.

    ``distance`` is the share of the training weight that sits on other rows than in the
    reference's answer, from 0 to 1; NaN if the problem has no ``train_log_kernel``. The other
    attributes are those of :class:`Solution`.
    """

    solver: str
    objective: float = math.nan
    gap: float = math.nan
    certified: bool = False
    violation: float = math.nan
    seconds: float = math.nan
    distance: float = math.nan
    error: str | None = None


@dataclass(frozen=True, repr=False)
class Comparison:
    """The solvers' results, which print as a table.

    Attributes
    ----------
    rows : tuple of ComparisonRow
        One for each solver, in the order asked for.
    reference : str
        The solver that distances are measured from.
    """

    rows: tuple[ComparisonRow, ...]
    reference: str

    def __iter__(self) -> Iterator[ComparisonRow]:
        return iter(self.rows)

    def __repr__(self) -> str:
        width = max(len(name) for name in ["solver", *(row.solver for row in self)])
        lines = [
            f"{'solver':{width}}  {'objective':>14}  {'gap':>7}  certified  violation  "
            f"{'seconds':>8}  distance"
        ]
        for row in self:
            numbers = (
                f"{row.objective:#14.9g}  {row.gap:7.1e}  {'yes' if row.certified else 'no':>9}  "
                f"{row.violation:9.1e}  {row.seconds:8.4f}  {row.distance:8.1e}"
            )
            lines.append(
                f"{row.solver:{width}}  {f'failed: {row.error}' if row.error else numbers}"
            )
        lines.append(f"distance: share of the weight on other rows than with {self.reference}")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the table as a list for each column, ready for a DataFrame."""
        return {f.name: [getattr(row, f.name) for row in self] for f in fields(ComparisonRow)}


def compare(
    problem: AnyProblem, solvers: Iterable[SolverLike] | None = None, *, tol: float = 1e-6
) -> Comparison:
    """Solve one problem with several solvers. One solver's failure is a row, not an exception.

    Parameters
    ----------
    problem : Problem
        The program to solve.
    solvers : iterable of str, Solver or callable, optional
        By default, all of :func:`available_solvers`.
    tol : float, default 1e-6
        The gap at or below which an answer is certified.

    Returns
    -------
    Comparison
        With distances from the reference solver, or from the default where that cannot be used.
    """
    check_tol(tol)
    program = program_of(problem)
    if solvers is None:
        solvers = available_solvers(program.name)
    elif isinstance(solvers, str):
        solvers = [solvers]
    reference = next(solver for solver in REFERENCES if takes(solver, problem))
    # This also fills the problem's caches, which would otherwise count against the first solver.
    baseline = _attempt(problem, reference, tol)
    rows = []
    for solver in solvers:
        is_reference = isinstance(solver, str) and solver.lower() == reference.name
        result = baseline if is_reference else _attempt(problem, solver, tol)
        if isinstance(result, Solution):
            result = ComparisonRow(
                result.solver,
                result.objective,
                result.gap,
                result.certified,
                result.violation,
                result.seconds,
                program.distance(problem, result.x, baseline.x)
                if isinstance(baseline, Solution)
                else math.nan,
            )
        rows.append(result)
    return Comparison(tuple(rows), reference.name)


def _attempt(problem: AnyProblem, solver: SolverLike, tol: float) -> Solution | ComparisonRow:
    name = str(solver)
    try:
        solver = get_solver(solver)
        name = solver.name
        return solve(problem, solver, tol=tol, warn=False)
    except Exception as error:
        return ComparisonRow(name, error=" ".join(f"{type(error).__name__}: {error}".split()))
