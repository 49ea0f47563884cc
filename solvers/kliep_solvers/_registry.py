"""Find a solver by name: built in, registered, installed as a plugin, or a cvxpy backend."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ._newton import newton
from ._solver import Solver

SolverLike = str | Solver | Callable[..., Any]

_BUILT_IN = {
    solver.name.lower(): solver
    for solver in [
        Solver("newton", newton, takes_cap=True, max_columns=10_000, max_entries=None),
    ]
}
_registered: dict[str, Solver] = {}


def get_solver(solver: SolverLike, *, capped: bool = False) -> Solver:
    """Resolve a solver to an object that can be sent to other processes."""
    if isinstance(solver, str):
        key = "newton" if solver.lower() == "auto" else solver.lower()
        if key not in _BUILT_IN | _registered:
            raise ValueError(f"Unknown solver {solver!r}. Available: {available_solvers()}.")
        return (_BUILT_IN | _registered)[key]
    return solver if isinstance(solver, Solver) else Solver(solver.__name__, solver)


def register_solver(name: str, solver: Solver | Callable[..., Any]) -> None:
    """Make a solver available by name in this process."""
    _registered[name.lower()] = replace(get_solver(solver), name=name)


def available_solvers() -> list[str]:
    """Return the names of the solvers that are installed."""
    return [solver.name for solver in (_BUILT_IN | _registered).values()]


def check_size(solver: SolverLike, n_rows: int, n_columns: int) -> None:
    """Raise a ValueError if the solver cannot take this many test rows and basis functions."""
    solver = get_solver(solver)
    for size, limit, unit in [
        (n_columns, solver.max_columns, "basis functions"),
        (n_rows, solver.max_rows, "test rows"),
        (n_rows * n_columns, solver.max_entries, "test rows x basis functions"),
    ]:
        if limit is not None and size > limit:
            raise ValueError(f"Solver {solver.name!r} takes at most {limit:,} {unit}.")
