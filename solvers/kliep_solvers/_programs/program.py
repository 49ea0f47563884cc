"""What `solve` and `compare` need of a convex program."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from .._rows import Floats
from .._solution import Solution


class AnyProblem(Protocol):
    """An instance of any program: what decides whether a solver can take it."""

    @property
    def shape(self) -> tuple[int, int]:
        """The rows that the objective sums over, and the variables."""

    @property
    def max_weight(self) -> float | None:
        """The cap on the weights, if there is one."""


class Answer(NamedTuple):
    """A solver's point, before repair and without a certificate."""

    x: Any
    iterations: int = 0
    status: str = "returned"
    findings: Any = None  # work that the program's certificate need not repeat


class Certificate(NamedTuple):
    """A repaired point and its proof, in the terms of `Solution`."""

    x: Floats
    log_alpha: Floats
    objective: float
    gap: float
    certified: bool
    violation: float


class UnusablePointError(Exception):
    """A point is beyond repair. The message continues a sentence that begins with the solver."""


P = TypeVar("P", bound=AnyProblem)


@dataclass(frozen=True)
class Program(Generic[P]):
    """A kind of problem, with all that is known about it apart from how to solve it.

    Attributes
    ----------
    name : str
        What a solver declares in order to be handed these problems.
    problem_type : type
        The class of its instances.
    row_noun, column_noun : str
        What the two numbers of a problem's shape count, for messages.
    fewer_columns : str
        The advice for a problem that has too many columns for every solver.
    forced_answer : callable
        Returns the answer of a problem that leaves a solver no choice, and otherwise None.
    certify : callable
        Takes a problem, an answer and ``tol``. Raises `UnusablePointError`.
    distance : callable
        Takes a problem and two certified points. Returns the share of the training weight that
        they put on different rows, or NaN if that cannot be known.
    solution_type : type
        The class of its solutions, which words the advice.
    """

    name: str
    problem_type: type[P]
    row_noun: str
    column_noun: str
    fewer_columns: str
    forced_answer: Callable[[P], Answer | None]
    certify: Callable[[P, Answer, float], Certificate]
    distance: Callable[[P, Floats, Floats], float]
    solution_type: type[Solution] = Solution
