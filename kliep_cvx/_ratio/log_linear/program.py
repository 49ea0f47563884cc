"""From the user's samples or margins to the convex program, streaming it if it is large."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, TypeVar

import numpy as np

from kliep_solvers import LogLinearProblem, block_rows, check_size, get_solver

from ..._sampling.margins import Margins
from ..._sampling.samples import coded
from ..._sampling.seeds import Seeds
from ..._tables.chosen import ChosenSchema, find_column, renamed
from ..._tables.schema import Column, Schema
from ..._tables.stream import RowStream, Step
from ..._types import Floats
from ..arguments import Arguments, Method, as_list, is_number
from ..interface import Ratio
from .columns import choose_columns, input_names, learn_schema
from .moments import measure, target_moments
from .ratio import GAP, BalancedFeatures, BaseRatio, learn_features

PROGRAM = "log-linear"

Slack = float | dict[Any, float]
T = TypeVar("T")

_MAX_DENSE_CELLS = 6_000_000  # 48 MB; larger matrices are made again in each pass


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


@dataclass(frozen=True)
class StreamedFeatures:
    """The features at the training rows, never held whole: the solvers' ``FeatureRows``."""

    rows: RowStream
    features: BalancedFeatures
    log_base: RowStream | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.n_rows, len(self.features)

    def reduce(
        self, summarize: Callable[[Floats, Floats, Floats | None], T], merge: Callable[[T, T], T]
    ) -> T:
        task = partial(_reduce_blocks, self.features, summarize, merge)
        if self.log_base is None:
            return self.rows.reduce(task, merge)
        return self.rows.reduce_beside(self.log_base, task, merge)


@dataclass(frozen=True)
class Balancing:
    """All of the program but its slack."""

    schema: ChosenSchema
    rows: RowStream  # the coded training rows
    features: BalancedFeatures
    before: Floats  # each feature's training mean
    base: BaseRatio | None
    cap: float | None

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.schema.parts[0].columns

    def problem(self, slack: Slack) -> LogLinearProblem:
        """State the program on every training row."""
        return LogLinearProblem(
            **self._data, slack=self._by_feature(slack), max_weight=self.cap, names=self._names()
        )

    def by_name(self, slack: Slack) -> float | dict[str, float]:
        """Return one slack for all columns, or one under the name of each."""
        if not isinstance(slack, dict):
            return slack
        given = {find_column(key, self.schema.inputs, "slack"): slack[key] for key in slack}
        names = [column.name for column in self.columns]
        if unbalanced := [name for name in given if name not in names]:
            raise ValueError(f"slack names {unbalanced[0]!r}, which is not a balanced column.")
        return {name: given.get(name, 0.0) for name in names}

    def _by_feature(self, slack: Slack) -> Floats | float:
        named = self.by_name(slack)
        return (
            np.array([*named.values()])[self.features.column] if isinstance(named, dict) else named
        )

    @cached_property
    def _data(self) -> dict[str, Any]:
        rows, log_base = self.rows, None
        if self.base is not None:
            log_base = rows.then(self.base.log_weights, self.base.ratio.n_dimensions).cached()
        if rows.lazy or rows.n_rows * len(self.features) > _MAX_DENSE_CELLS:
            return {"differences": StreamedFeatures(rows, self.features, log_base)}
        matrix, weight = _evaluated(rows, self.features.differences).parts[0]
        base = None if log_base is None else log_base.parts[0][0]
        return {"differences": matrix, "train_weight": weight, "log_base": base}

    def _names(self) -> list[str]:
        features, names = self.features, []
        for index, level in enumerate(features.levels(self.columns)):
            name = repr(self.columns[features.column[index]].name)
            if level is not None:
                part = "missing values" if features.code[index] == GAP else f"level {level!r}"
                name += f" ({part}{', which no training row has' * (not self.before[index])})"
            names.append(name)
        return names


def balancing(
    train: RowStream,
    target: RowStream | Margins,
    base: tuple[Schema, Ratio] | None,
    settings: Settings,
) -> Balancing:
    """Learn the features and their targets, from test rows or margins."""
    inputs = input_names(train)
    test, figures = (None, target.figures) if isinstance(target, Margins) else (target, None)
    names = choose_columns(settings.columns, inputs, figures)
    base_schema = None if base is None else _in_terms_of(base[0], train)
    schema = learn_schema(train, test, names, figures, base_schema)
    columns = schema.parts[0].columns
    n_features = sum(len(column.levels) or 1 for column in columns)
    check_size(settings.method.solver, train.n_rows, n_features, program=PROGRAM)
    rows = coded(train, schema)
    if not rows.lazy and rows.n_rows * schema.width <= _MAX_DENSE_CELLS:
        rows = _evaluated(rows)
    moments = measure(rows, columns)
    if test is None:
        goal = target_moments(columns, figures or {}, moments)
    else:
        own = schema if base is None else ChosenSchema.of(schema.parts[:1], inputs, schema.named)
        goal = measure(coded(test, own), columns, spread=False)
    start = None if base is None else BaseRatio(base[1], len(columns))
    features, before = learn_features(columns, moments, goal)
    return Balancing(schema, rows, features, before, start, settings.max_weight)


def _evaluated(rows: RowStream, *further: Step) -> RowStream:
    """Take a small sample in memory through its steps in one piece, with no copy."""
    table, weight = rows.parts[0]
    for step in (*rows.steps, *further):
        table = step(table)
    return replace(rows, parts=[(table, weight)], steps=(), widest=1)


def _in_terms_of(base: Schema, train: RowStream) -> Schema:
    """Give a base's columns the names that they have in the training sample."""
    inputs = input_names(train)
    if base.named and train.names is not None:
        for name in base.names:
            find_column(name, inputs, "base")
        return base
    if len(base.columns) != len(inputs):
        raise ValueError(
            f"base was fitted on {len(base.columns)} columns, but X_train has {len(inputs)}."
        )
    return renamed(base, inputs, train.names is not None)


def _reduce_blocks(
    features: BalancedFeatures,
    summarize: Callable[[Floats, Floats, Floats | None], T],
    merge: Callable[[T, T], T],
    rows: Floats,
    share: Floats,
    log_base: Floats | None = None,
) -> T:
    def summary(block: slice) -> T:
        base = None if log_base is None else log_base[block]
        return summarize(features.differences(rows[block]), share[block], base)

    size = block_rows(len(features))
    return reduce(merge, (summary(slice(at, at + size)) for at in range(0, len(rows), size)))
