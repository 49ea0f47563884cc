"""Weights that correct covariate shift, from KLIEP solved as a certified convex program."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._estimates.functions import estimate_mean, estimate_score
    from ._estimates.monitoring.run import monitor
    from ._estimates.monitoring.table import Monitoring
    from ._estimates.result import Estimate
    from ._report.result import ColumnBalance, Report
    from ._sklearn.kliep import KLIEP
    from ._sklearn.loading import load
    from ._sklearn.log_linear import LogLinearKLIEP
    from ._sklearn.scoring import make_weighted_scorer
    from ._sklearn.training import ImportanceWeighted
    from ._warnings import ConvergenceWarning, OverlapWarning

__version__ = "0.1.0"
__all__ = [
    "KLIEP",
    "ColumnBalance",
    "ConvergenceWarning",
    "Estimate",
    "ImportanceWeighted",
    "LogLinearKLIEP",
    "Monitoring",
    "OverlapWarning",
    "Report",
    "estimate_mean",
    "estimate_score",
    "load",
    "make_weighted_scorer",
    "monitor",
]

_HOMES = {
    "KLIEP": "_sklearn.kliep",
    "ColumnBalance": "_report.result",
    "ConvergenceWarning": "_warnings",
    "Estimate": "_estimates.result",
    "ImportanceWeighted": "_sklearn.training",
    "LogLinearKLIEP": "_sklearn.log_linear",
    "Monitoring": "_estimates.monitoring.table",
    "OverlapWarning": "_warnings",
    "Report": "_report.result",
    "estimate_mean": "_estimates.functions",
    "estimate_score": "_estimates.functions",
    "load": "_sklearn.loading",
    "make_weighted_scorer": "_sklearn.scoring",
    "monitor": "_estimates.monitoring.run",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that ``kliep --help`` needs no numerical stack."""
    if name in {"compat", "plot", "solvers"}:
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "compat", "plot", "solvers"]
