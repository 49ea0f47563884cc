"""What a solver is: a named function of a problem, with its capabilities."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

from ._cap import NoCap
from ._problem import Problem
from ._rows import Floats


class Answer(NamedTuple):
    """A built-in solver's point, before repair and without a certificate."""

    x: Floats
    iterations: int = 0
    status: str = "returned"
    cap: NoCap | None = None  # the training rows it met, which the certificate starts from


@dataclass(frozen=True)
class Solver:
    """A function that solves a :class:`Problem`, with its name and its limits.

    Parameters
    ----------
    name : str
        Reported in solutions and messages.
    function : callable
        ``function(problem, **options)`` returns a point on the simplex. It also gets ``tol``
        if it has a parameter of that name.
    takes_cap : bool, default False
        Whether the function respects ``problem.max_weight``.
    max_rows, max_columns, max_entries : int or None
        The most test rows, basis functions, and their product; None for no limit.
    """

    name: str
    function: Callable[..., Any] = field(repr=False)
    _: KW_ONLY
    takes_cap: bool = False
    max_rows: int | None = field(default=None, repr=False)
    max_columns: int | None = field(default=None, repr=False)
    max_entries: int | None = field(default=100_000_000, repr=False)

    def _run(self, problem: Problem, tol: float, options: Mapping[str, Any]) -> Answer:
        keywords = {"tol": tol, **options} if "tol" in self._keywords[0] else options
        result = self.function(problem, **keywords)
        return result if isinstance(result, Answer) else Answer(result)

    def _check_options(self, options: Mapping[str, Any]) -> None:
        if not isinstance(options, Mapping):
            raise ValueError(f"Solver options must be a dict, got {options!r}.")
        names, takes_any = self._keywords
        known = [name for name in names if name != "tol"]
        if not takes_any and (unknown := [name for name in options if name not in known]):
            raise ValueError(
                f"Solver {self.name!r} has no option {unknown[0]!r}. "
                f"Its options: {', '.join(known) or 'none'}."
            )
        max_iter = options.get("max_iter", 1)
        if isinstance(max_iter, bool) or not isinstance(max_iter, Integral) or int(max_iter) < 1:
            raise ValueError(f"max_iter must be a positive integer, got {max_iter!r}.")

    @cached_property
    def _keywords(self) -> tuple[list[str], bool]:
        """The function's parameters after the problem, and whether it takes ``**options``."""
        parameters = list(inspect.signature(self.function).parameters.values())[1:]
        names = [p.name for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)]
        return names, any(p.kind is p.VAR_KEYWORD for p in parameters)
