"""What a kernel fit keeps."""

from dataclasses import dataclass

import numpy as np

from kliep_solvers import Solution

from ..._features.interface import FeatureMap
from ..._types import Floats
from .basis import Basis


@dataclass(frozen=True)
class KernelRatio:
    """A weighted sum of basis functions of a row's point."""

    features: FeatureMap
    basis: Basis
    log_alpha: Floats

    @property
    def n_dimensions(self) -> int:
        return self.features.n_dimensions

    def log_weights(self, coded: Floats) -> Floats:
        return self.basis.log_ratio(self.log_alpha, self.features.place(coded))


@dataclass(frozen=True)
class KernelModel:
    """The ratio, and how it was chosen."""

    ratio: KernelRatio
    centers: Floats  # as coded rows
    scale: Floats
    solution: Solution
    cv_results: dict[str, np.ndarray]

    @property
    def sigma_at_edge(self) -> bool:
        tried = self.cv_results["sigma"]
        return bool(np.ptp(tried) > 0 and self.ratio.basis.sigma in (tried.min(), tried.max()))
