"""Find a solver by name: built in, registered, installed as a plugin, or a cvxpy backend."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from typing import Any

from ._conic import conic
from ._newton import newton
from ._original import original
from ._osqp import osqp_sqp
from ._projected_gradient import projected_gradient
from ._solver import Solver

SolverLike = str | Solver | Callable[..., Any]


def _conic_solver(backend: str) -> Solver:
    return Solver(
        backend,
        partial(conic, backend),
        takes_cap=True,
        max_rows=200_000,
        max_columns=5000,
        max_entries=25_000_000,
    )


_BUILT_IN = {
    solver.name.lower(): solver
    for solver in [
        Solver("newton", newton, takes_cap=True, max_columns=10_000, max_entries=None),
        *map(_conic_solver, ["ECOS", "CLARABEL", "SCS"]),
        Solver("OSQP", osqp_sqp, takes_cap=True, max_columns=5000),
        Solver("projected-gradient", projected_gradient),
        Solver("original", original),
    ]
}
_NEEDS_PACKAGE = {"ecos", "clarabel", "scs", "osqp"}  # each is named after its package
_registered: dict[str, Solver] = {}


def get_solver(solver: SolverLike, *, capped: bool = False) -> Solver:
    """Resolve a solver to an object that can be sent to other processes.

    Parameters
    ----------
    solver : str, Solver or callable
        A name from :func:`available_solvers` in any letter case, ``"auto"`` for ``"newton"``,
        or a function that takes a :class:`Problem` and returns a point on the simplex.
    capped : bool, default False
        Whether the solver must take ``max_weight``.

    Raises
    ------
    ValueError
        If the solver is unknown, not installed, a broken plugin, or cannot take the cap.
    """
    solver = _by_name(solver) if isinstance(solver, str) else _as_solver(solver)
    if capped and not solver.takes_cap:
        able = [known.name for known in _installed() if known.takes_cap]
        raise ValueError(
            f"Solver {solver.name!r} cannot take max_weight. These can: {', '.join(able)}."
        )
    return solver


def register_solver(name: str, solver: Solver | Callable[..., Any]) -> None:
    """Make a solver available by name in this process.

    Parameters
    ----------
    name : str
        Any name but a built-in solver's. It replaces an earlier registration.
    solver : Solver or callable
        A function that takes a :class:`Problem` and returns a point on the simplex. Wrap it in
        a :class:`Solver` to declare that it takes the cap, or to change its size limits.
    """
    if not isinstance(name, str) or name.lower() in {"", "auto", *_BUILT_IN}:
        raise ValueError(f"A solver needs a name that is not a built-in one's, got {name!r}.")
    _registered[name.lower()] = replace(_as_solver(solver), name=name)


def available_solvers() -> list[str]:
    """Return the names of the installed solvers. Plugins are listed without being loaded."""
    names = [solver.name for solver in _installed()]
    names += [plugin.name for plugin in _plugins().values()]
    names += [name for name, installed in _cvxpy_backends().items() if installed]
    unique: dict[str, str] = {}
    for name in names:
        unique.setdefault(name.lower(), name)
    return list(unique.values())


def check_size(solver: SolverLike, n_rows: int, n_columns: int) -> None:
    """Refuse a problem that is too large for a solver, before any work is done.

    Parameters
    ----------
    solver : str, Solver or callable
        See :func:`get_solver`.
    n_rows, n_columns : int
        The numbers of test rows and of basis functions.

    Raises
    ------
    ValueError
        Naming the limit and the alternative.
    """
    solver = get_solver(solver)
    for size, limit, unit in [
        (n_columns, solver.max_columns, "centres"),
        (n_rows, solver.max_rows, "test rows"),
        (int(n_rows) * int(n_columns), solver.max_entries, "test rows x centres"),
    ]:
        if limit is not None and size > limit:
            remedy = "Use solver='newton', which takes any number of rows."
            if solver.name == "newton" or n_columns > (_BUILT_IN["newton"].max_columns or 0):
                remedy = "Use fewer centres; a few hundred are usually enough."
            raise ValueError(
                f"Solver {solver.name!r} takes at most {limit:,} {unit}, got {size:,}. {remedy}"
            )


def _by_name(name: str) -> Solver:
    key = "newton" if name.lower() == "auto" else name.lower()
    if key in _BUILT_IN and _has_package(key):
        return _BUILT_IN[key]
    if key in _BUILT_IN:
        problem = f"Solver {_BUILT_IN[key].name!r} is not installed; run `pip install {key}`."
    elif key in _registered:
        return _registered[key]
    elif plugin := _plugins().get(key):
        return _load(plugin)
    elif installed := _cvxpy_backends().get(name.upper()):
        return _conic_solver(name.upper())
    elif installed is None:
        problem = f"Unknown solver {name!r}."
    else:
        problem = f"Solver {name.upper()!r} is not installed; cvxpy's install guide says how."
    raise ValueError(f"{problem} Installed solvers: {', '.join(available_solvers())}.")


def _as_solver(solver: Solver | Callable[..., Any]) -> Solver:
    if isinstance(solver, Solver):
        return solver
    if not callable(solver):
        raise ValueError(f"A solver is a name, a Solver or a function, got {solver!r}.")
    return Solver(getattr(solver, "__name__", type(solver).__name__), solver)


def _has_package(key: str) -> bool:
    return key not in _NEEDS_PACKAGE or find_spec(key) is not None


def _installed() -> list[Solver]:
    built_in = [solver for key, solver in _BUILT_IN.items() if _has_package(key)]
    return [*built_in, *_registered.values()]


def _plugins() -> dict[str, EntryPoint]:
    return {plugin.name.lower(): plugin for plugin in entry_points(group="kliep_cvx.solvers")}


def _load(plugin: EntryPoint) -> Solver:
    try:
        return replace(_as_solver(plugin.load()), name=plugin.name)
    except Exception as error:
        raise ValueError(
            f"Solver plugin {plugin.name!r} ({plugin.value}) is installed but broken: {error!r}"
        ) from error


def _cvxpy_backends() -> dict[str, bool]:
    """Map cvxpy's further backends with exponential cones to whether they are installed."""
    from cvxpy.constraints import ExpCone
    from cvxpy.reductions.solvers.defines import INSTALLED_SOLVERS, SOLVER_MAP_CONIC

    return {
        name: name in INSTALLED_SOLVERS
        for name, backend in SOLVER_MAP_CONIC.items()
        # MOSEK declares its cones only once it is imported.
        if (ExpCone in backend.SUPPORTED_CONSTRAINTS or name == "MOSEK")
        # ECOS_BB is ECOS with branch and bound, which this program has no use for.
        and name.lower() not in {*_BUILT_IN, "ecos_bb"}
    }
