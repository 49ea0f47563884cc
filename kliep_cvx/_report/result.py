"""The report as a plain object."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from .._types import Floats
from .render import Layout, as_html, as_text, layout_of

MOST_LEVELS = 12  # of a text column, that are kept and drawn


@dataclass(frozen=True, eq=False)
class Histogram:
    """Shares of rows in bars that lie between ``edges``, or that have ``labels``."""

    edges: Floats
    labels: tuple[str, ...]
    shares: Floats  # for a column, the rows are: training, weighted training, test

    def commonest(self, count: int) -> "Histogram":
        """Keep at most ``count`` labelled bars, the last of which holds all the rest."""
        if len(self.labels) <= count:
            return self
        pooled = np.array(self.labels) == "(other)"
        order = np.lexsort((-self.shares.max(axis=0), pooled))
        kept, rest = order[: count - 1], order[count - 1 :]
        others = "(other)" if pooled.any() else f"({len(rest):,} more)"
        shares = np.column_stack([self.shares[:, kept], self.shares[:, rest].sum(axis=1)])
        return Histogram(self.edges, (*(self.labels[index] for index in kept), others), shares)


@dataclass(frozen=True)
class ColumnBalance:
    """How one column differs between the samples, before and after weighting.

    Attributes
    ----------
    name, kind : str
        The column's name, and "number", "date" or "text".
    smd_before, smd_after : float
        Test mean minus training mean, in pooled standard deviations from before. It is that of
        the values, of being missing, or of one level of text: whichever is largest. With slack
        or margins, a balanced column is measured in training deviations.
    ks_before, ks_after : float
        The Kolmogorov-Smirnov distance, with missing values ranked last. For text, the share of
        rows that would have to change level.
    missing_train, missing_test : float
        The shares of missing values.
    unmatched_share : float
        The share of test rows that no training row resembles in this column alone.
    ks_noise : float
        The distance that chance alone stays under, 19 times in 20, before weighting.
    contribution : float
        This column's share of the learned shift. The shares sum to 1, or are all 0 if nothing
        was learned. Like ``ks_noise``, it is NaN in a model that was saved without it.
    """

    name: str
    kind: str
    smd_before: float
    smd_after: float
    ks_before: float
    ks_after: float
    missing_train: float
    missing_test: float
    unmatched_share: float
    _histogram: Histogram = field(repr=False, compare=False)
    ks_noise: float = math.nan
    contribution: float = math.nan


@dataclass(frozen=True, repr=False)
class Report:
    """Whether to use the weights, and the figures behind that.

    Attributes
    ----------
    verdict : {"no shift", "usable", "poor overlap"}
        The conclusion.
    advice : str
        Why, and what to do.
    p_value : float
        Of "both samples come from one population". The verdict is "no shift" exactly when it is
        at least 0.05. It is NaN in a model that was saved without one.
    cautions : tuple of str
        Reasons to doubt the weights or the verdict; usually none.
    design : tuple of str
        How rows were counted, if not as independent draws: as groups, copies or counts.
    n_train, n_test : int
        The numbers of rows. After a fit to margins, ``n_test`` is 0, the figures that need test
        rows are NaN, and a further attribute, ``margins``, lists the targets.
    effective_sample_size, effective_share : float
        Kish's (sum w)**2 / sum w**2 of ``w = train_weight * weights_``, and its share of the rows.
        A table of counts has the figures of the rows that it stands for.
    largest_weight, largest_weight_share : float
        The largest training weight, and the largest share of the total that one row holds.
    kl_divergence : float
        A held-out estimate of KL(test || training), in nats.
    gap : float
        The solver's duality gap.
    certified : bool
        Whether the solver came within the tolerance of its optimum. It does not rate the weights.
    sigma : float
        The kernel width; NaN for a model without kernels.
    sigma_at_edge : bool
        Whether it is the smallest or largest of a list that the user gave.
    unmatched_share : float
        The share of test rows that no training row resembles; 0 if there is no shift.
    unmatched_columns : tuple of str
        The columns that cause it, worst first.
    columns : tuple of ColumnBalance
        One for each column, in order.
    """

    verdict: str
    advice: str
    n_train: int
    n_test: int
    effective_sample_size: float
    effective_share: float
    largest_weight: float
    largest_weight_share: float
    kl_divergence: float
    gap: float
    certified: bool
    sigma: float
    sigma_at_edge: bool
    unmatched_share: float
    unmatched_columns: tuple[str, ...]
    columns: tuple[ColumnBalance, ...]
    _weights: Histogram = field(compare=False)
    p_value: float = math.nan
    cautions: tuple[str, ...] = ()
    design: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)

    def _layout(self) -> Layout:
        return layout_of(self)

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as plain values that are valid JSON.

        ``columns`` maps each name to a dict of that column's figures.
        """
        return _public_fields(self) | {
            "unmatched_columns": list(self.unmatched_columns),
            "cautions": list(self.cautions),
            "design": list(self.design),
            "columns": {column.name: _public_fields(column) for column in self.columns},
        }


def _public_fields(record: Report | ColumnBalance) -> dict[str, Any]:
    values = {f.name: getattr(record, f.name) for f in fields(record) if f.name[0] != "_"}
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in values.items()
    }
