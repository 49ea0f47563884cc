"""Check the arguments of ``LogLinearKLIEP``."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kliep_solvers import get_solver

from ..._data.seeds import Seeds
from ..settings import Arguments, Method, as_list, is_number

PROGRAM = "log-linear"

Slack = float | dict[Any, float]


@dataclass(frozen=True)
class Settings:
    """The arguments, as far as they can be checked without the data."""

    columns: list[Any] | None
    slacks: list[Slack]  # the candidates
    max_weight: float | None
    method: Method
    cv: Any
    seeds: Seeds


def check_settings(given: Mapping[str, Any]) -> Settings:
    arguments = Arguments(given)
    columns = None if given["columns"] is None else as_list(given["columns"])
    arguments.require("columns", columns != [], "None, or one or more names or positions")
    cap = arguments.max_weight()
    solver = get_solver(given["solver"], capped=cap is not None, program=PROGRAM)
    return Settings(
        columns,
        _slacks(arguments),
        cap,
        arguments.method(solver),
        arguments.cv(),
        arguments.seeds(),
    )


def _slacks(arguments: Arguments) -> list[Slack]:
    slack = arguments.given["slack"]
    by_column = hasattr(slack, "items")
    values = [value for _, value in slack.items()] if by_column else as_list(slack)
    arguments.require(
        "slack",
        (by_column or bool(values)) and all(is_number(value) and value >= 0 for value in values),
        "a number of at least 0, a dict of them by column, or a list of them to choose from",
    )
    if by_column:
        return [{key: float(value) for key, value in slack.items()}]
    return list(dict.fromkeys(map(float, values)))
