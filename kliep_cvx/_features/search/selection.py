"""Choose terms one at a time, for as long as each brings more evidence than it costs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from ..._types import Floats
from .candidates import GROUP_SIZE, Candidates
from .logistic import Labels, Regression, fit_logistic
from .shapes import Term

_FIRST_TERM_COST = 3.0  # claiming any shift at all takes more than refining one
_MAX_ROUNDS = 20
_MAX_FEATURES = 300
_REFITS = 3


@dataclass(frozen=True)
class Choice:
    """A term in the model."""

    term: Term
    features: Floats
    variance: float
    coefficients: Floats


@dataclass(frozen=True)
class Selection:
    """Some terms, fitted together. ``merit`` is their evidence less their costs."""

    choices: list[Choice]
    fit: Regression
    merit: float

    @property
    def used(self) -> set[int]:
        return {variable for choice in self.choices for variable in choice.term.variables}


class Selector:
    """Forward selection with pruning, on one set of labelled rows."""

    def __init__(self, candidates: Candidates, labels: Labels) -> None:
        self._candidates = candidates
        self._labels = labels
        test = labels.weight @ labels.is_test
        self.prior_log_odds = float(np.log(test / (labels.weight.sum() - test)))
        self._empty = self._refit([], self.prior_log_odds)

    def thorough(self) -> Selection:
        """Search all shapes."""
        best = self._climb(self._empty, GROUP_SIZE)
        # A broad term, once in, hides the few narrow ones that might have done better.
        if any(len(choice.term.variables) > 1 for choice in best.choices):
            narrow = self._climb(self._empty, 1)
            if narrow.choices:
                best = max(best, self._climb(narrow, GROUP_SIZE), key=lambda path: path.merit)
        return best if best.merit > self._empty.merit + _FIRST_TERM_COST else self._empty

    def quick(self) -> Selection:
        """Fit means and spreads in one go, and search only if they show no clear shift."""
        terms = list(self._candidates.broad())
        if 0 < sum(len(term.variables) for term in terms) <= _MAX_FEATURES:
            choices = [self._choice(term, None) for term in terms]
            selection = self._refit(choices, self.prior_log_odds)
            if selection.merit > self._empty.merit + 20:
                return selection
        return self.thorough()

    def _climb(self, current: Selection, most_variables: int) -> Selection:
        """Add terms on at most so many variables until none pays."""
        for _ in range(_MAX_ROUNDS if self._candidates.variables else 0):
            terms = self._candidates.propose(current.fit, current.used)
            grown = self._grow(current, (t for t in terms if len(t.variables) <= most_variables))
            if grown is None or grown.merit <= current.merit:
                break
            current = self._prune(self._retune(grown))
        return current

    def _grow(self, current: Selection, terms: Iterable[Term]) -> Selection | None:
        """Refit with each of the most promising terms, and return the best result."""
        used, room = current.used, _MAX_FEATURES - len(current.fit.design)
        chosen = {choice.term for choice in current.choices}
        hopes = []
        for term in dict.fromkeys(terms):
            if term not in chosen and len(features := self._candidates.features(term)) <= room:
                gain, variance = current.fit.promise(features)
                if (hope := gain - self._candidates.cost(term, used)) > -1:
                    hopes.append((hope, len(features), variance, term))
        hopes.sort(key=lambda entry: -entry[0])
        close = [entry for entry in hopes[:_REFITS] if entry[0] > hopes[0][0] / 2 - 5]
        # The prediction flatters flexible terms, so the best single feature always gets a try.
        simplest = [entry for entry in hopes[len(close) :] if entry[1] == 1][:1]
        intercept = current.fit.coefficients[0]
        trials = (
            self._refit([*current.choices, self._choice(term, variance)], intercept)
            for _, _, variance, term in close + simplest
        )
        return max(trials, key=lambda trial: trial.merit, default=None)

    def _retune(self, current: Selection) -> Selection:
        """Give each term the prior variance that suits it now."""
        choices = [
            replace(choice, variance=current.fit.worth(span)[1])
            for choice, span in zip(current.choices, _spans(current.choices), strict=True)
        ]
        retuned = self._refit(choices, current.fit.coefficients[0])
        return retuned if retuned.merit > current.merit else current

    def _prune(self, current: Selection) -> Selection:
        """Drop terms that later ones have made needless."""
        while len(current.choices) > 1:
            worth = [current.fit.worth(span)[0] for span in _spans(current.choices)]
            weakest = int(np.argmin(np.subtract(worth, self._costs(current.choices))))
            others = current.choices[:weakest] + current.choices[weakest + 1 :]
            if worth[weakest] > 10:
                break
            pruned = self._refit(others, current.fit.coefficients[0])
            if pruned.merit < current.merit:
                break
            current = pruned
        return current

    def _choice(self, term: Term, variance: float | None) -> Choice:
        features = self._candidates.features(term)
        variance = variance or self._empty.fit.promise(features)[1]
        return Choice(term, features, variance, np.zeros(len(features)))

    def _costs(self, choices: list[Choice]) -> list[float]:
        used: set[int] = set()
        costs = []
        for choice in choices:
            costs.append(self._candidates.cost(choice.term, used))
            used.update(choice.term.variables)
        return costs

    def _refit(self, choices: list[Choice], intercept: float) -> Selection:
        design = np.vstack([np.ones(len(self._labels.weight)), *(c.features for c in choices)])
        variance = np.repeat([c.variance for c in choices], [len(c.features) for c in choices])
        start = np.concatenate([[intercept], *(choice.coefficients for choice in choices)])
        fit = fit_logistic(self._labels, design, variance, start)
        choices = [
            replace(choice, coefficients=fit.coefficients[span])
            for choice, span in zip(choices, _spans(choices), strict=True)
        ]
        return Selection(choices, fit, fit.evidence - sum(self._costs(choices)))


def _spans(choices: list[Choice]) -> list[slice]:
    """Return each term's rows of the design."""
    ends = accumulate((len(choice.features) for choice in choices), initial=1)
    return [slice(start, stop) for start, stop in pairwise(ends)]
