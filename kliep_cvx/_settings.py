"""Check the estimator's arguments, and settle what "auto" means."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from kliep_solvers import Solver, get_solver

MAX_CENTERS = 5000


@dataclass(frozen=True)
class Method:
    """A solver and how to run it."""

    solver: Solver
    options: dict[str, Any] | None
    tol: float


@dataclass(frozen=True)
class Settings:
    """The arguments of ``KLIEP``, checked. ``sigmas`` is None for the automatic search."""

    sigmas: list[float] | None
    n_centers: list[float]
    centers: Any
    final: Method
    folds: Method
    cv: Any
    holdout_train: bool
    standardize: bool
    smoothing: float
    max_weight: float | None
    rng: np.random.Generator
    n_jobs: int | None
    verbose: bool

    @property
    def learns_axis(self) -> bool:
        return self.sigmas is None and self.standardize

    @property
    def constant(self) -> bool:
        return self.sigmas is None or self.max_weight is not None

    def center_counts(self, n_test: int) -> list[int]:
        """Return the distinct numbers of centres to try, for so many test rows."""
        counts = [
            min(int(size), n_test) if isinstance(size, Integral) else max(1, int(size * n_test))
            for size in self.n_centers
        ]
        check_center_count(max(counts))
        return list(dict.fromkeys(counts))


def check_settings(params: Mapping[str, Any]) -> Settings:
    """Raise a ValueError that names the first bad argument."""

    def require(name: str, holds: bool, expected: str) -> Any:
        if not holds:
            raise ValueError(f"{name} must be {expected}, got {params[name]!r}.")
        return params[name]

    def automatic(name: str) -> bool:
        return isinstance(params[name], str) and params[name] == "auto"

    sigmas = None
    if not automatic("sigma"):
        sigmas = _as_list(params["sigma"])
        valid = all(_is_number(sigma) and sigma > 0 for sigma in sigmas or [None])
        require("sigma", valid, "'auto', a positive number or a list of them")
        sigmas = list(dict.fromkeys(map(float, sigmas)))
    sizes = _as_list(params["n_centers"])
    require(
        "n_centers",
        all(_is_number(n) and n > 0 and (_is_count(n) or n <= 1) for n in sizes or [None]),
        "a positive integer, a fraction of the test rows up to 1.0, or a list of them",
    )
    cv, cap, jobs, seed = (params[name] for name in ("cv", "max_weight", "n_jobs", "random_state"))
    splits = hasattr(cv, "split") and not isinstance(cv, str)
    require("cv", splits or (_is_count(cv) and cv >= 2), "2 or more, or a scikit-learn splitter")
    require("holdout", str(params["holdout"]) in ("both", "test"), "'both' or 'test'")
    require("max_weight", cap is None or (_is_number(cap) and cap >= 1), "None, or at least 1")
    require("n_jobs", jobs is None or (_is_count(jobs) and jobs != 0), "None or a non-zero integer")
    tol = require("tol", _is_number(params["tol"]) and params["tol"] > 0, "a positive number")
    options = params["solver_options"]
    require("solver_options", options is None or isinstance(options, dict), "None or a dict")
    standardize = sigmas is None if automatic("standardize") else params["standardize"]
    require("standardize", isinstance(standardize, bool | np.bool_), "'auto', True or False")
    smoothing = float(sigmas is None) if automatic("smoothing") else params["smoothing"]
    require("smoothing", _is_number(smoothing) and smoothing >= 0, "'auto', or at least 0")
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31)
    require(
        "random_state",
        seed is None or isinstance(seed, np.random.Generator) or (_is_count(seed) and seed >= 0),
        "None, an integer of at least 0, or a NumPy random generator",
    )

    final = Method(get_solver(params["solver"], capped=cap is not None), options, tol)
    folds = final
    if not automatic("cv_solver"):
        solver = get_solver(params["cv_solver"])
        folds = final if solver == final.solver else Method(solver, None, tol)
    elif sigmas is None:
        folds = Method(get_solver("newton"), None, max(tol, 1e-4))  # far below the folds' noise
    return Settings(
        sigmas=sigmas,
        n_centers=sizes,
        centers=params["centers"],
        final=final,
        folds=folds,
        cv=cv,
        holdout_train=params["holdout"] == "both",
        standardize=bool(standardize),
        smoothing=float(smoothing),
        max_weight=None if cap is None else float(cap),
        rng=np.random.default_rng(seed),
        n_jobs=jobs,
        verbose=bool(params["verbose"]),
    )


def check_center_count(count: int) -> None:
    if count > MAX_CENTERS:
        raise ValueError(
            f"KLIEP takes at most {MAX_CENTERS:,} centres, got {count:,}. Set n_centers to a few "
            "hundred; the optimum uses only a few of them."
        )


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return value.ravel().tolist()
    return list(value) if np.iterable(value) and not isinstance(value, str) else [value]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
