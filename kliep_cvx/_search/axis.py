"""The axis: one number for each row, an estimate of its log density ratio.

The ratio of the samples' densities along the true log ratio is the ratio itself. So nothing is
lost by placing the kernels on this one axis, however many columns there are.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._data.observations import Observations
from .._data.schema import Schema
from .._types import Floats
from .candidates import Candidates
from .logistic import Labels
from .selection import Selector
from .terms import Term
from .variables import Variable, far_outliers, learn_variables

_INFLUENCE_ROWS = 500
_OUTLIER_WEIGHT = 1e-3


@dataclass(frozen=True)
class Axis:
    """A sum of terms. With none, the samples were not told apart and the axis is constant."""

    variables: tuple[Variable, ...]
    terms: tuple[Term, ...]
    coefficients: tuple[Floats, ...]
    intercept: float

    n_dimensions = 1

    def place(self, coded: Floats) -> Floats:
        """Return each row's position, as a matrix of one column."""
        position = np.full(len(coded), self.intercept)
        for term, coefficients in zip(self.terms, self.coefficients, strict=True):
            position += coefficients @ term.features(self._forms(term, coded))
        return position[:, None]

    def influence(self, coded: Floats) -> Floats:
        """Return how far each column moves the axis: for a straight line, slope times spread."""
        rng = np.random.default_rng(0)
        rows = coded[rng.permutation(len(coded))[:_INFLUENCE_ROWS]]
        change = np.zeros(rows.shape)
        for term, coefficients in zip(self.terms, self.coefficients, strict=True):
            forms = self._forms(term, rows)
            before, borrowed = coefficients @ term.features(forms), np.roll(forms, 1, axis=1)
            columns = np.array([self.variables[index].column for index in term.variables])
            for column in np.unique(columns):
                swapped = np.where((columns == column)[:, None], borrowed, forms)
                change[:, column] += coefficients @ term.features(swapped) - before
        return np.sqrt(np.mean(change**2, axis=0) / 2)

    def describe(self, names: tuple[str, ...]) -> str:
        """Name each term's shape and columns."""
        parts = []
        for term in self.terms:
            columns = list(dict.fromkeys(names[self.variables[i].column] for i in term.variables))
            shown = ", ".join(columns) if len(columns) <= 4 else f"{len(columns)} columns"
            parts.append(f"{term.shape}({'ranks of ' * term.ranked}{shown})")
        return " + ".join(dict.fromkeys(parts)) or "constant"

    def _forms(self, term: Term, coded: Floats) -> Floats:
        return np.array([self.variables[i].form(coded, term.ranked) for i in term.variables])


@dataclass(frozen=True)
class Shift:
    """An axis, and each observation's position on an axis fitted without it."""

    axis: Axis
    held_out_train: Floats
    held_out_test: Floats


def find_shift(
    schema: Schema, train: Observations, test: Observations, rng: np.random.Generator, quick: bool
) -> Shift:
    """Learn the axis. ``quick`` is for when it serves only the report."""
    coded = np.asfortranarray(np.vstack([train.rows, test.rows]))
    weight = np.concatenate([train.share * train.size, test.share * test.size])
    is_test = np.repeat([0.0, 1.0], [len(train.rows), len(test.rows)])
    variables = learn_variables(schema, coded, weight)
    # Leaving rows out for where they lie, whichever sample they are from, biases no log odds.
    weight[far_outliers(variables, coded)] *= _OUTLIER_WEIGHT
    selector = Selector(Candidates(variables, coded, rng), Labels(is_test, weight))
    selection = selector.quick() if quick else selector.thorough()

    used = sorted(selection.used)
    renumber = {old: new for new, old in enumerate(used)}
    axis = Axis(
        tuple(variables[index] for index in used),
        tuple(
            replace(choice.term, variables=tuple(renumber[v] for v in choice.term.variables))
            for choice in selection.choices
        ),
        tuple(choice.coefficients for choice in selection.choices),
        float(selection.fit.coefficients[0] - selector.prior_log_odds),
    )
    held_out = np.zeros(len(coded))
    if axis.terms:
        draws = np.concatenate([train.draws, test.draws])
        held_out = selection.fit.held_out_log_odds(draws) - selector.prior_log_odds
    return Shift(axis, held_out[: len(train.rows)], held_out[len(train.rows) :])
