"""Other ways to get weights, each with fair settings: standardised columns and its own tuning."""

import warnings
from functools import wraps
from importlib.util import find_spec

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.preprocessing import StandardScaler

HAS_ADAPT = find_spec("adapt") is not None  # optional, since it brings TensorFlow
GAMMAS = np.logspace(-4, 2, 7).tolist()


def fairly(method):
    """Standardise the columns, seed the generator that densratio uses, and silence warnings."""

    @wraps(method)
    def run(train, test):
        scaler = StandardScaler().fit(np.vstack([train, test]))
        np.random.seed(0)  # noqa: NPY002
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return method(scaler.transform(train), scaler.transform(test))

    return run


def pooled(train, test):
    return np.vstack([train, test]), np.repeat([False, True], [len(train), len(test)])


@fairly
def densratio_kliep(train, test):
    import densratio

    return densratio.KLIEP(test, train, verbose=False).compute_density_ratio(train)


@fairly
def densratio_ulsif(train, test):
    import densratio

    return densratio.uLSIF(test, train, verbose=False).compute_density_ratio(train)


def fit_skada(train, test, gamma):
    from skada import KLIEPReweightAdapter

    X, is_test = pooled(train, test)
    domain = np.where(is_test, -1, 1)
    model = KLIEPReweightAdapter(gamma, random_state=0).fit(X, sample_domain=domain)
    return model, model.compute_weights(X, sample_domain=domain)[~is_test]


@fairly
def skada(train, test):
    return fit_skada(train, test, GAMMAS)[1]


def fit_adapt(train, test, gamma):
    from adapt.instance_based import KLIEP

    model = KLIEP(gamma=gamma, verbose=0, random_state=0)
    return model, model.fit_weights(train, test)


@fairly
def adapt(train, test):
    return fit_adapt(train, test, GAMMAS)[1]


@fairly
def logistic(train, test):
    model = LogisticRegressionCV(
        Cs=np.logspace(-4, 4, 9), scoring="neg_log_loss", solver="newton-cholesky"
    )
    return np.exp(model.fit(*pooled(train, test)).decision_function(train))


@fairly
def boosted(train, test):
    model = HistGradientBoostingClassifier(max_depth=3, early_stopping=True, random_state=0)
    return np.exp(model.fit(*pooled(train, test)).decision_function(train))


KLIEP_PACKAGES = {"densratio": densratio_kliep, "skada": skada} | (
    {"ADAPT": adapt} if HAS_ADAPT else {}
)
PEERS = KLIEP_PACKAGES | {"uLSIF": densratio_ulsif, "logistic": logistic, "boosted": boosted}
