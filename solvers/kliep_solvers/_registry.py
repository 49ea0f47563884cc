"""Find a solver by name: built in, registered, installed as a plugin, or a cvxpy backend."""

from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from typing import Any

from ._backends.cvxpy_backend import Backend
from ._built_in import BUILT_IN, DEFAULT, conic_solver, further_backends
from ._programs import MIXTURE, program_named, program_of
from ._programs.program import AnyProblem
from ._solver import Solver

SolverLike = str | Solver | Callable[..., Any]

_BUILT_IN = {solver.name.lower(): solver for solver in BUILT_IN}
_registered: dict[str, Solver] = {}


def get_solver(solver: SolverLike, *, capped: bool = False, program: str | None = None) -> Solver:
    """Resolve a solver to an object that can be sent to other processes.

    Parameters
    ----------
    solver : str, Solver or callable
        A name from :func:`available_solvers` in any letter case, ``"auto"`` for the default,
        or a function that takes a :class:`Problem` and returns a point on the simplex.
    capped : bool, default False
        Whether the solver must take ``max_weight``.
    program : str, optional
        The name of a program that the solver must take.

    Raises
    ------
    ValueError
        If the solver is unknown, not installed, a broken plugin, or cannot take the program or
        the cap.
    """
    solver = _by_name(solver) if isinstance(solver, str) else _as_solver(solver)
    if program is None and not capped:
        return solver
    program = program_named(program or MIXTURE.name).name
    if not solver._takes(program, capped):
        refused = "max_weight" if program in solver.programs else f"the {program} program"
        able = [known.name for known in _installed() if known._takes(program, capped)]
        raise ValueError(
            f"Solver {solver.name!r} cannot take {refused}. These can: {', '.join(able)}."
        )
    return solver


def solver_for(problem: AnyProblem, solver: SolverLike) -> Solver:
    """Resolve a solver, and refuse it unless it declares all that the problem needs."""
    capped = problem.max_weight is not None
    return get_solver(solver, capped=capped, program=program_of(problem).name)


def takes(solver: Solver, problem: AnyProblem) -> bool:
    """Say whether a solver declares all that the problem needs."""
    return solver._takes(program_of(problem).name, problem.max_weight is not None)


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


def available_solvers(program: str | None = None) -> list[str]:
    """Return the names of the installed solvers. Plugins are listed without being loaded.

    Parameters
    ----------
    program : str, optional
        Leave out the solvers that are known not to take the program of this name.
    """
    backends = [conic_solver(Backend(name)) for name, there in further_backends().items() if there]
    wanted = None if program is None else program_named(program).name

    def names_of(some: list[Solver]) -> list[str]:
        return [solver.name for solver in some if wanted in (None, *solver.programs)]

    names = [*names_of(_installed()), *(p.name for p in _plugins().values()), *names_of(backends)]
    unique: dict[str, str] = {}
    for name in names:
        unique.setdefault(name.lower(), name)
    return list(unique.values())


def check_size(
    solver: SolverLike, n_rows: int, n_columns: int, *, program: str = MIXTURE.name
) -> None:
    """Refuse a problem that is too large for a solver, before any work is done.

    Parameters
    ----------
    solver : str, Solver or callable
        See :func:`get_solver`.
    n_rows, n_columns : int
        The numbers of test rows and of basis functions.
    program : str, default "mixture"
        The name of the program, which has its own limits.

    Raises
    ------
    ValueError
        Naming the limit and the alternative.
    """
    solver, kind = get_solver(solver, program=program)._on(program), program_named(program)
    rows, columns = kind.row_noun, kind.column_noun
    for size, limit, unit in [
        (n_columns, solver.max_columns, columns),
        (n_rows, solver.max_rows, rows),
        (int(n_rows) * int(n_columns), solver.max_entries, f"{rows} x {columns}"),
    ]:
        if limit is not None and size > limit:
            remedy = f"Use solver={DEFAULT.name!r}, which takes any number of rows."
            most = DEFAULT._on(program).max_columns if program in DEFAULT.programs else None
            if most is not None and n_columns > most:
                remedy = kind.fewer_columns
            raise ValueError(
                f"Solver {solver.name!r} takes at most {limit:,} {unit}, got {size:,}. {remedy}"
            )


def _by_name(name: str) -> Solver:
    key = (DEFAULT.name if name.lower() == "auto" else name).lower()
    if solver := _BUILT_IN.get(key):
        if not (missing := " ".join(_missing_packages(solver))):
            return solver
        problem = f"Solver {solver.name!r} is not installed; run `pip install {missing}`."
    elif key in _registered:
        return _registered[key]
    elif plugin := _plugins().get(key):
        return _load(plugin)
    elif installed := further_backends().get(name.upper()):
        return conic_solver(Backend(name.upper()))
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


def _missing_packages(solver: Solver) -> list[str]:
    return [package for package in solver.requires if find_spec(package) is None]


def _installed() -> list[Solver]:
    solvers = [*BUILT_IN, *_registered.values()]
    return [solver for solver in solvers if not _missing_packages(solver)]


def _plugins() -> dict[str, EntryPoint]:
    return {plugin.name.lower(): plugin for plugin in entry_points(group="kliep_cvx.solvers")}


def _load(plugin: EntryPoint) -> Solver:
    try:
        return replace(_as_solver(plugin.load()), name=plugin.name)
    except Exception as error:
        raise ValueError(
            f"Solver plugin {plugin.name!r} ({plugin.value}) is installed but broken: {error!r}"
        ) from error
