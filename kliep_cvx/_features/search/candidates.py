"""Propose the terms that could explain what a fit leaves unexplained.

A proposal has a cost in units of log evidence: about the log of the number of rivals it was
picked from, so that the best of many useless terms still does not pay its way.
"""

from collections.abc import Iterator
from functools import cached_property
from heapq import nlargest
from math import comb, log

import numpy as np
from scipy.spatial.distance import pdist

from ..._types import Floats, Indices
from .logistic import Regression
from .measures import Measure, Variable, in_form
from .shapes import Term, grid

GROUP_SIZE = 128  # the most variables in one term
_MAX_PAIRED = 48  # variables screened in pairs
_MAX_TRIPLED = 12
_ANCHORS = 60
_BINS = 16


class Candidates:
    """The variables' values on the pooled rows, and the terms that can be made of them."""

    def __init__(self, variables: list[Variable], coded: Floats, rng: np.random.Generator) -> None:
        self.variables = variables
        self._coded = coded
        self._rng = rng
        self._column = np.array([variable.column for variable in variables], dtype=np.intp)
        self._measures = np.flatnonzero([isinstance(v, Measure) for v in variables])
        self._standard = self._forms(False)
        self._blobs: dict[tuple[int, ...], list[Term]] = {}

    def features(self, term: Term) -> Floats:
        return term.features(
            (self._ranked if term.ranked else self._standard)[list(term.variables)]
        )

    def cost(self, term: Term, used: set[int]) -> float:
        """Return the evidence that a term must bring, beside terms on the ``used`` variables."""
        size = len(term.variables)
        own_column = self._column[term.variables[0]]
        if (self._column[list(term.variables)] == own_column).all():
            among = len(
                set(self._column[list(used)] if term.variables[0] in used else self._column)
            )
            rivals = among * (np.sum(self._column == own_column) if size == 1 else 1)
        elif term.shape in {"joint", "surface"}:
            known = len(used.intersection(term.variables))
            rivals = comb(len(used), known) * comb(len(self.variables), size - known)
        else:
            rivals = 1 + len(self.variables) // GROUP_SIZE
        return log(rivals) + 1 + (term.ranked or term.shape not in {"linear", "squares"})

    def broad(self) -> Iterator[Term]:
        """Yield the terms for a shift in the mean, or in the spread, of many variables."""
        for group in _groups(np.arange(len(self.variables))):
            yield Term("linear", group, False)
        for group in _groups(self._measures):
            yield Term("squares", group, False)

    def propose(self, fit: Regression, used: set[int]) -> Iterator[Term]:
        """Yield the broad terms, and the few narrow ones of each shape that look best."""
        yield from self.broad()
        for group in _groups(self._measures):
            yield Term("linear", group, True)
            yield Term("spread", group, False)
        signal = _signal(self._standard, fit)
        yield from (Term("linear", (int(v),), False) for v in _best(signal, 3))
        yield from self._levels(signal)
        if len(self._measures):
            yield from self._on_one_measure(fit, signal)
        yield from self._codes(fit)
        signal[list(used)] = np.inf
        yield from self._interactions(fit, np.sort(_best(signal, 4 * _MAX_PAIRED)), signal)
        for group in {tuple(range(len(self.variables))), tuple(sorted(used))}:
            if 2 < len(group) <= _MAX_TRIPLED:
                yield Term("products", group, False)
            if 1 < len(group) <= 2 * _MAX_TRIPLED:
                yield from self._blob_terms(group)

    def _levels(self, signal: Floats) -> Iterator[Term]:
        """Yield whole text columns: those whose levels stand out most together."""
        count = np.bincount(self._column)
        excess = np.bincount(self._column, signal - 1) / np.sqrt(np.maximum(count, 1))
        for column in _best(np.where(count > 2, excess, -np.inf), min(3, int(np.sum(count > 2)))):
            yield Term("linear", _as_tuple(np.flatnonzero(self._column == column)), False)

    def _codes(self, fit: Regression) -> Iterator[Term]:
        """Yield numbers as categories, where their values stand out one by one."""
        excess = {}
        for term, level in self._code_terms.items():
            squares = np.bincount(level, fit.residual) ** 2 / (
                np.bincount(level, fit.curvature) + 1
            )
            excess[term] = (squares.sum() - len(squares)) / np.sqrt(2 * len(squares))
        yield from (term for term in nlargest(2, excess, excess.__getitem__) if excess[term] > 2)

    def _on_one_measure(self, fit: Regression, signal: Floats) -> Iterator[Term]:
        measures = self._measures
        residual, curvature = (
            np.array([np.bincount(bins, values, _BINS) for bins in self._bins])
            for values in (fit.residual, fit.curvature)
        )
        profile = grid(2.5, 10, 1).features(np.linspace(-2.5, 2.5, _BINS)[None]).T
        uneven = np.sum((residual @ profile) ** 2 / (curvature @ profile**2 + 1), axis=1)
        curved = _signal(self._standard[measures] ** 2, fit)
        for shape, ranked, strength in [
            ("linear", True, _signal(self._ranked[measures], fit)),
            ("squares", False, curved),
            ("curve", True, uneven),
            ("steps", True, uneven),
        ]:
            yield from (Term(shape, (int(v),), ranked) for v in measures[_best(strength, 2)])
        signal[measures] = np.maximum(signal[measures], curved)

    def _interactions(self, fit: Regression, among: Indices, signal: Floats) -> Iterator[Term]:
        forms = self._standard[among]
        squares = forms**2
        strength = ((forms * fit.residual) @ forms.T) ** 2 / (
            (squares * fit.curvature) @ squares.T + 1
        )
        strength[self._column[among] == self._column[among, None]] = 0
        yield from (Term("joint", pair, False) for pair in _best_pairs(strength, among))

        few = np.sort(_best(signal, _MAX_TRIPLED))
        if len(few) > 2:
            forms = self._ranked[few]
            first, second = np.triu_indices(len(few), 1)
            pairs = forms[first] * forms[second]
            strength = (pairs @ (forms * fit.residual).T) ** 2
            strength /= pairs**2 @ (forms**2 * fit.curvature).T + 1
            strength[second[:, None] >= np.arange(len(few))] = -1
            pair, third = np.unravel_index(strength.argmax(), strength.shape)
            yield Term("joint", _as_tuple(few[[first[pair], second[pair], third]]), True)

        few = np.sort(_best(signal, _MAX_PAIRED))
        # Three smooth contrasts of each variable see most of what a surface could.
        scores = self._ranked[few].astype(np.float32)
        waves = np.concatenate([np.sin(scores), np.cos(1.5 * scores), np.sin(2.5 * scores)])
        waves -= waves.mean(axis=1, keepdims=True)
        overlap = (waves * fit.residual.astype(np.float32)) @ waves.T
        strength = np.square(overlap).reshape(3, len(few), 3, len(few)).sum(axis=(0, 2))
        yield from (Term("surface", pair, True) for pair in _best_pairs(strength, few))

    def _blob_terms(self, group: tuple[int, ...]) -> list[Term]:
        if group not in self._blobs:
            anchors = self._standard[:, self._anchor_rows][list(group)].T
            distances = pdist(anchors)
            typical = float(np.median(distances[distances > 0])) if distances.any() else 1.0
            self._blobs[group] = [
                Term("blobs", group, False, factor * typical, anchors) for factor in (0.5, 0.3)
            ]
        return self._blobs[group]

    def _forms(self, ranked: bool) -> Floats:
        forms = np.empty((len(self.variables), len(self._coded)))
        for row, variable in zip(forms, self.variables, strict=True):
            row[:] = in_form(variable, ranked).form(self._coded)
        return forms

    @cached_property
    def _ranked(self) -> Floats:
        return self._forms(True)

    @cached_property
    def _bins(self) -> Indices:
        position = (self._ranked[self._measures] + 2.5) * (_BINS - 1) / 5
        return np.clip(position.round(), 0, _BINS - 1).astype(np.intp)

    @cached_property
    def _code_terms(self) -> dict[Term, Indices]:
        """For each discrete measure, a needle-thin bump on every value, and each row's bump."""
        return {
            Term("values", (index,), True, 1e-9, variable.ranked.scores[:, None]): np.searchsorted(
                variable.ranked.scores, self._ranked[index]
            )
            for index, variable in enumerate(self.variables)
            if isinstance(variable, Measure) and variable.discrete
        }

    @cached_property
    def _anchor_rows(self) -> Indices:
        return self._rng.permutation(len(self._coded))[:_ANCHORS]


def _signal(features: Floats, fit: Regression) -> Floats:
    """Return each feature's squared z-statistic, ignoring the terms already in the fit."""
    mean = features @ fit.curvature
    spread = np.einsum("kn,kn,n->k", features, features, fit.curvature)
    return (features @ fit.residual) ** 2 / (spread - mean**2 / fit.curvature.sum() + 1e-2)


def _best(strength: Floats, count: int) -> Indices:
    return np.argsort(-strength, kind="stable")[:count]


def _best_pairs(strength: Floats, among: Indices) -> list[tuple[int, ...]]:
    first, second = np.triu_indices(len(among), 1)
    return [_as_tuple(among[[first[k], second[k]]]) for k in _best(strength[first, second], 2)]


def _groups(variables: Indices) -> list[tuple[int, ...]]:
    starts = range(0, len(variables), GROUP_SIZE)
    return [_as_tuple(variables[start : start + GROUP_SIZE]) for start in starts]


def _as_tuple(variables: Indices) -> tuple[int, ...]:
    return tuple(variables.tolist())
