"""Choose a few smooth terms, one at a time, while each brings more evidence than it costs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._types import Floats
from .candidates import Candidate, Candidates, broad
from .log_ratio import Bumps, LogRatioModel
from .logistic import Regression, fit_logistic
from .measures import Forms
from .stacked import Finding, StackedSamples

# These bound the time. On public tables, twice as many of both gained under 0.5%.
_ROUNDS = 3  # for each family of shapes
_MAX_FEATURES = 120  # no term is added to a fit that has more
# A promised gain is rough, so a runner-up that comes this close gets a fit too.
_CLOSE_SHARE, _CLOSE_NATS = 0.8, 3.0
_FIRST_VARIANCE = 1.0  # of a prior that the fit goes on to tune


class _Offer(NamedTuple):
    term: Candidate
    features: Floats
    gain: float
    variance: float

    @property
    def profit(self) -> float:
        return self.gain - self.term.cost


@dataclass(frozen=True)
class Selection:
    """Some terms, fitted together. ``merit`` is their evidence less their costs."""

    chosen: list[Candidate]
    sizes: list[int]
    fit: Regression
    merit: float = 0.0

    def columns(self, forms: Forms) -> set[int]:
        return {column for term in self.chosen for column in term.columns(forms)}

    def offer(self, term: Candidate, forms: Forms) -> _Offer:
        features = term.features(forms)
        return _Offer(term, features, *self.fit.promise(features))

    def grown(self, pool: StackedSamples, *offers: _Offer) -> "Selection":
        sizes = self.sizes + [len(offer.features) for offer in offers]
        fit = fit_logistic(
            pool,
            np.vstack([self.fit.design, *(offer.features for offer in offers)]),
            np.repeat(np.arange(len(sizes)), sizes),
            np.append(self.fit.variances, [offer.variance for offer in offers]),
            np.append(self.fit.coefficients, np.zeros(sum(sizes) - sum(self.sizes))),
        )
        terms = [offer.term for offer in offers]
        gain = fit.evidence - self.fit.evidence - sum(term.cost for term in terms)
        return Selection(self.chosen + terms, sizes, fit, self.merit + gain)

    def finding(self, pool: StackedSamples, forms: Forms) -> Finding:
        intercept, *pieces = np.split(self.fit.coefficients, np.cumsum([1, *self.sizes])[:-1])
        terms = (term.fitted(forms, piece) for term, piece in zip(self.chosen, pieces, strict=True))
        axis = LogRatioModel(tuple(terms), float(intercept[0] - pool.prior_log_odds))
        held_out = np.zeros(len(pool.weight))
        if self.chosen:
            held_out = self.fit.held_out_log_odds(pool) - pool.prior_log_odds
        return Finding(axis, held_out, self.merit, sum(term.cost for term in self.chosen))


def select(pool: StackedSamples, forms: Forms, rng: np.random.Generator) -> Selection:
    """Add polynomials first: a flexible term would fit their shifts too, but with more noise."""
    current, shuffled = _nothing(pool), rng.permutation(len(pool.weight))
    for family in Candidates.polynomials, Candidates.flexible:
        for _ in range(_ROUNDS):
            if not forms.variables or len(current.fit.design) > _MAX_FEATURES:
                return current
            terms = family(Candidates(forms, current.fit, current.columns(forms), shuffled))
            before, current = current, _best_growth(pool, forms, current, terms)
            if current is before:
                break
    return current


def select_broad(pool: StackedSamples, forms: Forms) -> Selection | None:
    """Fit all means and spreads in one go, if they are few."""
    if not 0 < len(forms.variables) + len(forms.measures) <= 2 * _MAX_FEATURES:
        return None
    offers = (_Offer(term, term.features(forms), 0.0, _FIRST_VARIANCE) for term in broad(forms))
    return _nothing(pool).grown(pool, *offers)


def _nothing(pool: StackedSamples) -> Selection:
    ones, start = np.ones((1, len(pool.weight))), np.array([pool.prior_log_odds])
    return Selection([], [], fit_logistic(pool, ones, np.empty(0, np.intp), np.empty(0), start))


def _best_growth(
    pool: StackedSamples, forms: Forms, current: Selection, terms: Iterable[Candidate]
) -> Selection:
    offers: list[_Offer] = []
    for term in dict.fromkeys(terms):
        if term not in current.chosen:
            offers = sorted([*offers, current.offer(term, forms)], key=lambda o: -o.profit)[:2]
    trials = [current]
    for offer in offers:
        if offer.profit < _CLOSE_SHARE * max(offers[0].profit, 0) - _CLOSE_NATS:
            break
        if offer.profit > -1:
            trials.append(current.grown(pool, offer))
        # A flexible term may do better in place of the terms on its columns than beside them.
        kept = [
            term for term in current.chosen if not term.columns(forms) <= offer.term.columns(forms)
        ]
        if isinstance(offer.term.shape, Bumps) and len(kept) < len(current.chosen):
            empty = _nothing(pool)
            trials.append(empty.grown(pool, *(empty.offer(t, forms) for t in [*kept, offer.term])))
    return max(trials, key=lambda trial: trial.merit)
