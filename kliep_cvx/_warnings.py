"""What a fit warns of."""

import sklearn.exceptions

import kliep_solvers


class ConvergenceWarning(kliep_solvers.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
    """A solve was not certified. Filters for scikit-learn's warning of this name catch it too."""


class OverlapWarning(UserWarning):
    """The samples overlap so little that no weights can make one stand for the other."""
