"""What each subcommand does."""

import json
import sys
from argparse import Namespace
from typing import Any

import pyarrow as pa

from .. import KLIEP, LogLinearKLIEP, estimate_mean, estimate_score, load
from .. import monitor as monitor_batches
from .._infer.metrics import find_metric
from .._sklearn.weighter import Weighter
from ..solvers import available_solvers, get_solver, make_log_linear_problem
from ..solvers import compare as compare_solvers
from .inputs import Inputs, read_inputs
from .messages import glossary, note, printable, say
from .outputs import check_kept, check_plot, draw, staged, weights_table, write_table


def weights(args: Namespace) -> None:
    """Fit a model and write the training rows' weights."""
    _check_solver(args)
    check_kept(args.keep, args.row_weight)
    check_plot(args.plot)
    outputs = [args.output, args.save, args.report, args.plot]
    with staged(outputs, [args.train, args.test, *args.margins]) as (output, saved, report, plot):
        inputs, model = _fit(args)
        if saved:
            model.save(saved)
        if report:
            report.write_text(f"{_as_json(model.report().to_dict())}\n", encoding="utf-8")
        if plot:
            draw("overview", model, plot, args.plot)
        write_table(_weights_table(model.weights_, inputs, args), output, args.output)
    if not args.quiet:
        say(model.report())
        _explain(str(model.report()), args)
    elif model.report().verdict == "poor overlap":
        say("kliep: warning: poor overlap; do not rely on the weights. Without -q, see why.")


def apply(args: Namespace) -> None:
    """Write the weights that a saved model gives to new rows."""
    check_kept(args.keep, args.row_weight)
    with staged([args.output], [args.model, args.train]) as (output,):
        inputs, model = _load(args)
        write_table(_weights_table(model.predict(inputs.train), inputs, args), output, args.output)


def estimate(args: Namespace) -> None:
    """Print a mean or a score in the population of the test rows."""
    _check_question(args)
    inputs = read_inputs(args)
    function = estimate_score if args.predicted else estimate_mean
    result = function(inputs.train, inputs.test, **_question(args, inputs))
    _print(result, result.to_dict(), args)


def monitor(args: Namespace) -> None:
    """Print a row for each batch of the test rows."""
    _check_question(args)
    check_plot(args.plot)
    with staged([args.plot], [args.train, args.test]) as (plot,):
        inputs = read_inputs(args)
        by = _column(inputs, args, "--by", args.by, side=1)
        if args.period and not pa.types.is_temporal(by.type):
            raise ValueError(
                f"--period needs dates in --by, such as 2024-01-31; {args.by!r} has none."
            )
        running = {"period": args.period, "n_jobs": args.jobs, "verbose": sys.stderr.isatty()}
        table = monitor_batches(inputs.train, inputs.test, by, **running, **_question(args, inputs))
        if plot:
            draw("batches", table, plot, args.plot)
    keys, columns = zip(*table.to_dict().items(), strict=True)
    _print(table, [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)], args)


def compare(args: Namespace) -> None:
    """Print each solver's answer to one problem."""
    for name in args.solver:
        get_solver(name)  # a misspelt name is an error, not a row of the table
    inputs, running = read_inputs(args), {"solvers": args.solver or None, "tol": args.tol}
    if args.balance or args.margins:
        settings = {"columns": inputs.balanced, "slack": args.slack or 0.0}
        problem = make_log_linear_problem(
            inputs.train, inputs.test, margins=inputs.margins, **settings
        )
        print(compare_solvers(problem, **running))
    else:
        print(
            compare_solvers(
                inputs.train, inputs.test, args.sigma, n_centers=args.n_centers, **running
            )
        )


def solvers(args: Namespace) -> None:
    """List the installed solvers."""
    for name in available_solvers():
        try:
            remark = "takes --max-weight" if get_solver(name).takes_cap else ""
        except ValueError as error:  # one broken plugin should not hide the rest
            remark = str(error)
        print(f"{name:20} {remark}".rstrip())


def _check_solver(args: Namespace) -> None:
    """Refuse a solver before the files are read."""
    program = "log-linear" if args.balance or args.margins else None
    get_solver(args.solver, capped=args.max_weight is not None, program=program)


def _fit(args: Namespace) -> tuple[Inputs, Weighter]:
    inputs = read_inputs(args)
    shared = {name: getattr(args, name) for name in ("solver", "tol", "cv", "max_weight")}
    samples, design = (inputs.train, inputs.test), _design(args, inputs)
    if args.balance or args.margins:
        slack = args.slack or 0.0
        exact = LogLinearKLIEP(inputs.balanced, slack=slack, random_state=args.seed, **shared)
        return inputs, exact.fit(*samples, margins=inputs.margins, **design)
    model = KLIEP(
        args.sigma,
        n_centers=args.n_centers,
        random_state=args.seed,
        n_jobs=args.jobs,
        verbose=sys.stderr.isatty() and not args.quiet,
        **shared,
    )
    return inputs, model.fit(*samples, **design)


def _load(args: Namespace) -> tuple[Inputs, Weighter]:
    model = load(args.model)
    if not hasattr(model, "feature_names_in_"):
        raise ValueError(
            f"{args.model} was fitted on an array, so it has no column names to look for in "
            f"{args.train}. Fit it on a table, or with `kliep weights --save`."
        )
    return read_inputs(args, model._result.schema.columns), model


def _design(args: Namespace, inputs: Inputs) -> dict[str, Any]:
    """Return the row weights and groups, as keywords of ``fit``."""
    names = "train_weight", "test_weight", "train_groups", "test_groups"
    return dict(zip(names, inputs.column(args.row_weight) + inputs.column(args.group), strict=True))


def _weights_table(weights: Any, inputs: Inputs, args: Namespace) -> pa.Table:
    own = inputs.column(args.row_weight)[0]
    return weights_table(weights, own, inputs.kept, inputs.empty_rows)


def _check_question(args: Namespace) -> None:
    _check_solver(args)
    if bool(args.predicted) != bool(args.metric) or (args.baseline and not args.predicted):
        raise ValueError("A score needs both --predicted and --metric, and so does --baseline.")
    if args.predicted and not args.label:
        raise ValueError("A score needs --label, the column with the true outcome.")
    if args.metric:
        find_metric(args.metric)


def _question(args: Namespace, inputs: Inputs) -> dict[str, Any]:
    """Return the library's keywords for all that the flags ask."""
    weighter = KLIEP(solver=args.solver, max_weight=args.max_weight, random_state=args.seed)
    asked = _design(args, inputs) | {"weighter": weighter, "level": args.level}
    if args.label:
        asked["y_train"] = _column(inputs, args, "--label", args.label, side=0)
        y_test = inputs.column(args.label)[1]
        asked["y_test"] = None if y_test is None or y_test.null_count == len(y_test) else y_test
    for role in ("predicted", "baseline"):
        if names := getattr(args, role):
            asked["metric"] = args.metric
            asked[role] = tuple(
                pa.table({name: _column(inputs, args, f"--{role}", name, side) for name in names})
                for side in (0, 1)
            )
    return asked


def _column(inputs: Inputs, args: Namespace, flag: str, name: str, side: int) -> Any:
    if (column := inputs.column(name)[side]) is None:
        raise ValueError(f"{flag}: {args.test if side else args.train} has no column {name!r}.")
    return column


def _print(result: object, plain: Any, args: Namespace) -> None:
    print(_as_json(plain) if args.json else printable(str(result)))
    if not args.json:
        _explain(str(result), args)


def _explain(text: str, args: Namespace) -> None:
    if meanings := glossary(text, args):
        sys.stdout.flush()
        note(meanings)


def _as_json(plain: Any) -> str:
    return json.dumps(plain, indent=2, allow_nan=False)
