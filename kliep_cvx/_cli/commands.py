"""What each subcommand does."""

import json
import sys
import warnings
from argparse import Namespace
from collections.abc import Mapping, Sequence

from .. import KLIEP, LogLinearKLIEP, OverlapWarning, load
from .._sklearn.weighter import Weighter
from ..solvers import available_solvers, get_solver, make_log_linear_problem
from ..solvers import compare as compare_solvers
from .balancing import read_balanced
from .messages import say
from .outputs import check_plot, draw, staged, suffix_of
from .samples import Columns, read_new_rows, read_pair
from .writing import check_kept, write_weights


def weights(args: Namespace) -> None:
    """Fit a model and write the training rows' weights."""
    program = "log-linear" if args.balance or args.margins else None
    get_solver(args.solver, capped=args.max_weight is not None, program=program)
    check_kept(args.keep)
    if args.plot:
        check_plot(args.plot)
    warnings.simplefilter("ignore", OverlapWarning)  # the report says the same
    outputs = [args.output, args.save, args.report, args.plot]
    inputs = [args.train, args.test or args.margins]
    with staged(outputs, inputs) as (output, saved, report, plot):
        model, kept = _fit(args)
        if saved:
            model.save(saved)
        if report:
            text = json.dumps(model.report().to_dict(), indent=2, allow_nan=False)
            report.write_text(f"{text}\n", encoding="utf-8")
        if plot:
            draw("overview", model, plot, suffix_of(args.plot))
        write_weights(model.weights_, kept, output, suffix_of(args.output))
    if not args.quiet:
        say(model.report())
    elif model.report().verdict == "poor overlap":
        say("kliep: warning: poor overlap; do not rely on the weights. Without -q, see why.")


def apply(args: Namespace) -> None:
    """Write the weights that a saved model gives to new rows."""
    check_kept(args.keep)
    with staged([args.output], [args.model, args.data]) as (output,):
        model = load(args.model)
        if not hasattr(model, "feature_names_in_"):
            raise ValueError(
                f"{args.model} was fitted on an array, so it has no column names to look for in "
                f"{args.data}. Fit it on a table, or with `kliep weights --save`."
            )
        rows, kept = read_new_rows(args, model._result.schema.columns)
        write_weights(model.predict(rows), kept, output, suffix_of(args.output))


def compare(args: Namespace) -> None:
    """Print each solver's answer to one problem."""
    for name in args.solver:
        get_solver(name)  # a misspelt name is an error, not a row of the table
    if args.balance or args.margins:
        train, test, margins, names, *_ = read_balanced(args)
        problem = make_log_linear_problem(
            train, test, margins=margins, columns=names, slack=args.slack or 0.0
        )
        print(compare_solvers(problem, solvers=args.solver or None, tol=args.tol))
        return
    train, test, *_ = read_pair(args)
    settings = {"solvers": args.solver or None, "n_centers": args.n_centers, "tol": args.tol}
    print(compare_solvers(train, test, args.sigma, **settings))


def solvers(args: Namespace) -> None:
    """List the installed solvers."""
    for name in available_solvers():
        try:
            remark = "takes --max-weight" if get_solver(name).takes_cap else ""
        except ValueError as error:  # one broken plugin should not hide the rest
            remark = str(error)
        print(f"{name:20} {remark}".rstrip())


def _fit(args: Namespace) -> tuple[Weighter, Columns]:
    design = ("--row-weight", args.row_weight, "number"), ("--group", args.group, "text")
    shared = {name: getattr(args, name) for name in ("solver", "tol", "cv", "max_weight")}
    if args.balance or args.margins:
        train, test, margins, names, kept, aside = read_balanced(args, *design)
        exact = LogLinearKLIEP(names, slack=args.slack or 0.0, random_state=args.seed, **shared)
        return exact.fit(train, test, margins=margins, **design_arguments(aside)), kept
    train, test, kept, aside = read_pair(args, *design)
    model = KLIEP(
        args.sigma,
        n_centers=args.n_centers,
        random_state=args.seed,
        n_jobs=args.jobs,
        verbose=sys.stderr.isatty() and not args.quiet,
        **shared,
    )
    return model.fit(train, test, **design_arguments(aside)), kept


def design_arguments(aside: Mapping[str, Sequence[object]]) -> dict[str, object]:
    """Return the row weights and groups that ``read_pair`` found, as keywords of ``fit``."""
    names = "train_weight", "test_weight", "train_groups", "test_groups"
    return dict(zip(names, [*aside["--row-weight"], *aside["--group"]], strict=True))
