"""One whole fit: state the program, solve it, and report on the answer."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from kliep_solvers import Solution, solve

from ._data.sample import Sample
from ._data.schema import Schema
from ._program import Program, state_program
from ._ratio import Ratio
from ._report.result import Report
from ._report.verdict import make_report
from ._search.axis import Axis, find_shift
from ._settings import Settings
from ._space import mean_and_spread
from ._types import Floats
from ._warnings import ConvergenceWarning, OverlapWarning


@dataclass(frozen=True)
class Fitted:
    """All that a fit keeps, besides the training weights."""

    schema: Schema
    ratio: Ratio
    centers: Floats
    scale: Floats
    solution: Solution
    cv_results: dict[str, np.ndarray]
    report: Report


def progress_bar(verbose: bool, steps: int) -> tqdm:
    """Return a bar to which LCV adds a step for each fold."""
    return tqdm(total=steps, desc="KLIEP", unit="step", disable=not verbose)


def fit(train: Sample, test: Sample, settings: Settings) -> tuple[Fitted, Any]:
    """Return what is kept, and the training weights."""
    with progress_bar(settings.verbose, steps=3) as bar:  # search, solve, report
        program = state_program(train, test, settings, bar)
        method = settings.final
        solution = solve(
            program.problem, method.solver, tol=method.tol, options=method.options, warn=False
        )
        bar.update()
        ratio = Ratio(program.space, program.basis, solution.log_alpha)
        weigh = partial(ratio.weights, cap=settings.max_weight)
        seen = program.train.seen, program.test.seen
        shift = program.shift or find_shift(program.schema, *seen, settings.rng, quick=True)
        report = make_report(program, shift, solution, weigh)
        weights = program.train.sample.then(weigh, ratio.space.n_dimensions).column("weight")
        bar.update()
    _warn(solution, program.validation.trouble, report)
    results = _cv_results(program, settings)
    return Fitted(
        program.schema, ratio, program.centers, _scale(program), solution, results, report
    ), weights


def _cv_results(program: Program, settings: Settings) -> dict[str, np.ndarray]:
    table, count = program.validation.table(), len(program.validation.sigma)
    table["smoothing"] = np.full(count, settings.smoothing)
    if isinstance(program.space, Axis):
        table["axis"] = np.full(count, program.space.describe(program.schema.names))
    return table


def _scale(program: Program) -> Floats:
    """Return the change in each column that moves a row by one unit of the kernels' space."""
    if not isinstance(program.space, Axis):
        return program.space.scale
    train, test = program.train.seen, program.test.seen
    influence = program.space.influence(np.vstack([train.rows, test.rows]))
    scale = np.full(len(influence), np.inf)
    for index in np.flatnonzero(influence).tolist():
        is_text = program.schema.columns[index].kind == "text"
        scale[index] = (1 if is_text else mean_and_spread(train, test, index)[1]) / influence[index]
    return scale


def _warn(solution: Solution, fold_trouble: str | None, report: Report) -> None:
    if not solution.certified:
        warnings.warn(solution.advice, ConvergenceWarning, stacklevel=4)
    elif fold_trouble:
        message = "The final solve is certified, but not every fold's, which may sway LCV."
        warnings.warn(f"{message} {fold_trouble}", ConvergenceWarning, stacklevel=4)
    if report.verdict == "poor overlap":
        warnings.warn(
            f"Poor overlap. {report.advice} Check also that both samples were prepared alike: "
            "a scaler before KLIEP in a Pipeline transforms X_train but not X_test.",
            OverlapWarning,
            stacklevel=4,
        )
