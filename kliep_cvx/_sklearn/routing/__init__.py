"""How weights reach the models inside pipelines, searches and other wrappers.

While a wrapper is fitted, each of its models and scorers is replaced by a stand-in. The stand-in
looks as if it took ``sample_weight``, knows how to hand it on, and refuses to work without it.
So the depth of nesting does not matter, and no wrapper, known or not, can lose the weights unseen.
"""

from .delivery import check_reachable, fit_weighted, score_weighted
from .parts import requested_arguments

__all__ = ["check_reachable", "fit_weighted", "requested_arguments", "score_weighted"]
