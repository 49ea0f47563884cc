"""Define the command line. Nothing here may import the numerical stack: help must be quick."""

from argparse import (
    Action,
    ArgumentParser,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import kliep_cvx

from . import values

_CENTERS = 100
_EXAMPLES = {
    "weights": """\
  kliep weights train.csv test.csv --ignore price --keep id -o weights.csv
  kliep weights train.parquet test.parquet --max-weight 10 --save model.npz
  kliep weights survey.csv census.csv --balance age --balance region
  kliep weights survey.csv --margins census.json --keep id
""",
    "apply": "  kliep apply model.npz new.csv --keep id -o new_weights.csv\n",
    "estimate": """\
  kliep estimate survey.csv census.csv --label income
  kliep estimate holdout.csv new.csv --label churned --predicted p --metric roc_auc --json
""",
    "monitor": "  kliep monitor train.csv live.csv --by date --period month --plot drift.png\n",
    "compare": "  kliep compare train.csv test.csv --ignore price --solver newton --solver SCS\n",
    "solvers": "  kliep solvers\n",
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"kliep: error: {message}. See `{self.prog} --help`.\n")


def build_parser() -> ArgumentParser:
    """Return the parser for all the subcommands."""
    parser = _Parser(
        prog="kliep",
        description="Weight training rows so that they resemble the test rows.\n"
        "Reads CSV, TSV, .csv.gz and Parquet files, folders of Parquet, and - for standard input.",
        epilog="examples:\n" + "".join(_EXAMPLES.values()),
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"kliep {kliep_cvx.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"examples:\n{_EXAMPLES[name]}",
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    weights = command("weights", "write a weight for each row of TRAIN, and report on the fit")
    _add_samples(weights, margins=True)
    _add_output(weights)
    add = weights.add_argument
    add("--save", type=Path, metavar="MODEL", help="save the model for `kliep apply` (.npz)")
    add("--report", type=Path, metavar="FILE", help="write the report as JSON")
    add("--plot", type=Path, metavar="FILE", help="draw the fit (.png, .svg, .pdf; plot extra)")
    add("-q", "--quiet", action="store_true", help="print no report and no progress bar")
    _add_design(weights)
    add = _add_fitting(weights)
    add("--cv", type=int, default=5, metavar="K", help="folds for tuning (default: 5)")
    add("--jobs", type=int, metavar="N", help="parallel jobs; -1 for all cores (default: 1)")
    _add_program(weights)
    _add_balancing(weights)
    _add_reading(weights)

    apply = command("apply", "write a weight for each row of DATA, from a saved model")
    apply.add_argument("model", type=Path, metavar="MODEL", help="from `kliep weights --save`")
    apply.add_argument("data", type=Path, metavar="DATA", help="rows with the model's columns")
    _add_output(apply)
    _add_reading(apply)

    estimate = command("estimate", "estimate a mean or a model's score for TEST, with an interval")
    _add_question(estimate, needs_label=True)

    monitor = command("monitor", "compare each batch of TEST with TRAIN, and print a table")
    add = monitor.add_argument
    add("--by", required=True, metavar="COL", help="each row's batch or date; not fitted on")
    periods = ["day", "week", "month", "quarter", "year"]
    add("--period", choices=periods, help="for dates (default: at most 36 batches)")
    add("--plot", type=Path, metavar="FILE", help="draw the table (.png, .svg, .pdf; plot extra)")
    add("--jobs", type=int, metavar="N", help="parallel jobs; -1 for all cores (default: 1)")
    _add_question(monitor, needs_label=False)

    compare = command("compare", "solve one problem with each solver, and print a table")
    compare.set_defaults(keep=[])
    _add_samples(compare, margins=True)
    _add_repeated(compare, "--solver", "NAME", "a solver to run instead of all of them")
    _add_program(compare)
    _add_balancing(compare)
    _add_reading(compare)

    command("solvers", "list the installed solvers")
    return parser


def _add_repeated(parser: ArgumentParser, flag: str, metavar: str, summary: str) -> None:
    parser.add_argument(
        flag, action="append", default=[], metavar=metavar, help=f"{summary}; repeatable"
    )


def _add_samples(parser: ArgumentParser, margins: bool = False) -> None:
    parser.add_argument("train", type=Path, metavar="TRAIN", help="the rows to weight")
    summary = "the rows they should resemble" + ", unless --margins is given" * margins
    test = parser.add_argument("test", type=Path, metavar="TEST", help=summary)
    test.required = not margins  # with nargs="?", no flag could stand between the two files
    _add_repeated(parser, "--ignore", "COL", "leave out a column, such as the label")
    _add_repeated(parser, "--text", "COL", "treat a column as categories, such as postcodes")


def _add_design(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "how the rows were sampled (in either file or both)"
    ).add_argument
    add("--row-weight", metavar="COL", help="survey weights or counts; not fitted on")
    add("--group", metavar="COL", help="who or where rows come from, if they repeat; not fitted on")


def _add_question(parser: ArgumentParser, needs_label: bool) -> None:
    parser.set_defaults(keep=[])
    _add_samples(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    group = parser.add_argument_group("what to estimate: the label's mean, or a score")
    add = group.add_argument
    summary = "the outcome; TEST may have it for a random few rows"
    add("--label", required=needs_label, metavar="COL", help=summary)
    summary = "out-of-sample predictions, in both files; repeat for each class's probability"
    add("--predicted", action="append", default=[], metavar="COL", help=summary)
    add("--metric", metavar="NAME", help="such as accuracy, roc_auc, log_loss, f1, mae, rmse or r2")
    summary = "another model's predictions, to estimate the difference"
    add("--baseline", action="append", default=[], metavar="COL", help=summary)
    add("--level", type=float, default=0.95, metavar="P", help="of the interval (default: 0.95)")
    _add_design(parser)
    _add_fitting(parser)
    _add_reading(parser)


def _add_fitting(parser: ArgumentParser) -> Callable[..., Action]:
    add = parser.add_argument_group("fitting").add_argument
    add("--solver", default="auto", metavar="NAME", help="one of `kliep solvers` (default: auto)")
    add("--max-weight", type=float, metavar="W", help="cap on the weights, whose mean is 1")
    add("--seed", type=int, default=0, metavar="N", help="for centres and folds (default: 0)")
    return add


def _add_output(parser: ArgumentParser) -> None:
    _add_repeated(parser, "--keep", "COL", "copy an id column to the output")
    summary = "a .csv, .tsv or .parquet file (default: CSV on standard output)"
    parser.add_argument("-o", "--output", type=values.table_path, metavar="OUT", help=summary)


def _add_program(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the program").add_argument
    summary = "kernel width in the data's units, or a list to tune over: 0.5,1,2 (default: auto)"
    add("--sigma", type=values.sigma, default="auto", metavar="S", help=summary)
    add(
        "--n-centers", type=int, default=_CENTERS, metavar="N", help="kernel centres (default: 100)"
    )
    add("--tol", type=float, default=1e-6, metavar="GAP", help="gap to certify (default: 1e-6)")


def _add_balancing(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("exact means, in place of kernels").add_argument
    summary = "make a column's mean or shares equal the target's; repeatable"
    add("--balance", action="append", default=[], metavar="COL", help=summary)
    summary = "published figures in place of TEST: JSON, or a table of column, level and value"
    add("--margins", type=Path, metavar="FILE", help=summary)
    summary = "standardised difference to allow, or a list to tune over: 0,0.05 (default: 0)"
    add("--slack", type=values.slack, metavar="D", help=summary)


def misuse(args: Namespace) -> str | None:
    """Say what is wrong with how the flags for exact means are combined, if anything is."""
    if not hasattr(args, "margins"):
        return None
    if args.test is None and args.margins is None:
        return "the following arguments are required: TEST, or else --margins"
    if args.test is not None and args.margins is not None:
        return "give TEST or --margins, not both"
    if not (args.balance or args.margins):
        return None if args.slack is None else "--slack needs --balance or --margins"
    if args.sigma != "auto" or args.n_centers != _CENTERS:
        return "--sigma and --n-centers are for kernels, which --balance and --margins do not use"
    return None


def _add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "reading files (a message says when one is needed)"
    ).add_argument
    summary = "a further marker for a missing value; repeatable"
    add("--na", action="append", default=[], metavar="TEXT", help=summary)
    add("--decimal", choices=["point", "comma"], help="the decimal mark, where 1,234 is ambiguous")
    add("--date-order", choices=["dmy", "mdy", "ymd"], help="where 01/02/2024 is ambiguous")
    add(
        "--sep",
        type=values.separator,
        metavar="CHAR",
        help="field separator, or tab (default: detect)",
    )
    summary = "of files that are not UTF-8 or marked as UTF-16 (default: cp1252)"
    add("--encoding", type=values.encoding, default="cp1252", metavar="NAME", help=summary)
