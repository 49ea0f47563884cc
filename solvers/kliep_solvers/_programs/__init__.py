"""The convex programs. Each repairs and certifies a point itself."""

from typing import Any

from .log_linear.program import LOG_LINEAR
from .mixture.program import MIXTURE
from .program import Program

PROGRAMS: tuple[Program[Any], ...] = (MIXTURE, LOG_LINEAR)


def program_named(name: str) -> Program[Any]:
    """Return the program that solvers declare by this name."""
    for program in PROGRAMS:
        if program.name == name:
            return program
    names = ", ".join(program.name for program in PROGRAMS)
    raise ValueError(f"Unknown program {name!r}. The programs: {names}.")


def program_of(problem: Any) -> Program[Any]:
    """Return the program that a problem is an instance of."""
    for program in PROGRAMS:
        if isinstance(problem, program.problem_type):
            return program
    kinds = " or ".join(program.problem_type.__name__ for program in PROGRAMS)
    raise ValueError(f"Expected a {kinds}, got {type(problem).__name__}.")
