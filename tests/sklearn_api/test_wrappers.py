"""Each wrapper against a weighted fit by hand, with metadata routing off and on."""

import pickle
import warnings
from copy import deepcopy

import numpy as np
import pytest
import sklearn
from joblib import parallel_config
from numpy.testing import assert_allclose
from scipy.stats import loguniform
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingRegressor,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    RANSACRegressor,
    Ridge,
    RidgeCV,
)
from sklearn.metrics import get_scorer, make_scorer, mean_squared_error, r2_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    KFold,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor, RegressorChain
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import get_tags

from kliep_cvx import KLIEP, ImportanceWeighted, make_weighted_scorer

rng = np.random.default_rng(0)
X, X_TEST = rng.normal(0, 1, (150, 2)), rng.normal([0.9, 0], [0.5, 1], (100, 2))
Y = np.abs(X[:, 0]) + 0.2 * X[:, 1] + rng.normal(0, 0.1, len(X))
TWO, THREE, PAIR = Y > 0.7, np.digitize(Y, [0.4, 1]), np.column_stack([Y, Y**2])
GROUPS = np.arange(len(X)) % 6
MSE = "neg_mean_squared_error"


@pytest.fixture(scope="module")
def kliep():
    return KLIEP(sigma=1.0, n_centers=20).fit(X, X_TEST)


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param
        assert get_config()["enable_metadata_routing"] is request.param


class Plain:
    """Makes the parts as a user of ImportanceWeighted writes them: with no requests."""

    def model(self, model):
        return model

    def scoring(self, name):
        return name

    def scaler(self):
        return StandardScaler()

    def ridge(self, alpha=1.0):
        return self.model(Ridge(alpha))

    def logit(self):
        return self.model(LogisticRegression())

    def tree(self):
        return self.model(DecisionTreeRegressor(max_depth=1, random_state=0))

    def pipe(self, last):
        return Pipeline([("scale", self.scaler()), ("last", last)])

    def search(self, model, grid, kind=GridSearchCV, scoring=MSE, **settings):
        return kind(model, grid, scoring=self.scoring(scoring), cv=2, **settings)


class ByHand(Plain):
    """Makes them with every request that scikit-learn's own routing needs."""

    def model(self, model):
        return model.set_fit_request(sample_weight=True)

    def scoring(self, name):
        return get_scorer(name or "r2").set_score_request(sample_weight=True)

    def scaler(self):
        return StandardScaler().set_fit_request(sample_weight=False)


ALPHAS, SEED = {"last__alpha": [0.1, 300]}, {"random_state": 0}
HALVING = {"min_resources": 50, **SEED}
REGRESSORS = {
    "pipeline": lambda m: m.pipe(m.pipe(m.ridge())),
    "grid": lambda m: m.search(m.pipe(m.ridge()), ALPHAS),
    "grid by own score": lambda m: m.search(m.pipe(m.ridge()), ALPHAS, scoring=None),
    "grid in pipeline": lambda m: m.pipe(m.search(m.ridge(), {"alpha": [0.1, 300]})),
    "grid that swaps": lambda m: m.search(
        m.pipe(m.ridge()), {"last": [m.tree(), m.pipe(m.ridge())]}
    ),
    "randomized": lambda m: m.search(
        m.pipe(m.ridge()), {"last__alpha": loguniform(1, 99)}, RandomizedSearchCV, n_iter=2, **SEED
    ),
    "halving": lambda m: m.search(m.pipe(m.ridge()), ALPHAS, HalvingGridSearchCV, **HALVING),
    "halving at random": lambda m: m.search(
        m.ridge(), {"alpha": loguniform(1, 99)}, HalvingRandomSearchCV, **HALVING
    ),
    "target": lambda m: TransformedTargetRegressor(m.pipe(m.ridge()), transformer=m.scaler()),
    "voting": lambda m: VotingRegressor([("a", m.pipe(m.ridge())), ("b", m.tree())]),
    "stacking": lambda m: StackingRegressor([("a", m.pipe(m.ridge())), ("b", m.tree())], cv=2),
    "bagging": lambda m: BaggingRegressor(m.ridge(), 3, **SEED),
    "rfe": lambda m: RFE(m.pipe(m.ridge()), importance_getter=lambda fitted: fitted[-1].coef_),
    "rfecv": lambda m: RFECV(m.ridge(), scoring=m.scoring(MSE), cv=2),
    "grid of target of voting": lambda m: m.search(
        TransformedTargetRegressor(VotingRegressor([("a", m.pipe(m.ridge()))])),
        {"regressor__a__last__alpha": [0.1, 300]},
    ),
}
CLASSIFIERS = {
    "calibration": lambda m: CalibratedClassifierCV(m.pipe(m.logit()), cv=2),
    "calibration of one": lambda m: CalibratedClassifierCV(m.pipe(m.logit()), cv=2, ensemble=False),
    "fixed threshold": lambda m: FixedThresholdClassifier(m.pipe(m.logit()), threshold=0.4),
    "tuned threshold": lambda m: TunedThresholdClassifierCV(
        m.pipe(m.logit()), scoring=m.scoring("accuracy"), cv=2, thresholds=8
    ),
    "voting of calibration of grid": lambda m: VotingClassifier(
        [("a", m.model(CalibratedClassifierCV(m.search(m.logit(), {}, scoring="accuracy"), cv=2)))],
        voting="soft",
    ),
}
TABLE = {
    **{name: (build, Y) for name, build in REGRESSORS.items()},
    **{name: (build, TWO) for name, build in CLASSIFIERS.items()},
    "one-vs-rest": (lambda m: OneVsRestClassifier(m.pipe(m.logit())), THREE),
    "one-vs-one": (lambda m: OneVsOneClassifier(m.pipe(m.logit())), THREE),
    "multi-output": (lambda m: MultiOutputRegressor(m.pipe(m.ridge())), PAIR),
    "chain": (lambda m: RegressorChain(m.pipe(m.ridge()), cv=2), PAIR),
}


def outcome(fitted):
    """The predictions, and the scores that a search chose by."""
    methods = ("predict_proba", "decision_function", "predict")
    predict = next(getattr(fitted, name) for name in methods if hasattr(fitted, name))
    scores = getattr(fitted, "cv_results_", {}).get("mean_test_score", [])
    return np.r_[predict(X_TEST).ravel(), scores, getattr(fitted, "best_score_", 0)]


@pytest.mark.parametrize("name", TABLE)
def test_equals_a_fit_that_is_routed_by_hand(name, kliep):
    build, y = TABLE[name]
    with config_context(enable_metadata_routing=True):
        expected = outcome(build(ByHand()).fit(X, y, sample_weight=kliep.weights_))
    assert not np.allclose(expected, outcome(build(Plain()).fit(X, y)), atol=0.01)
    for routing in (False, True):
        with config_context(enable_metadata_routing=routing):
            trained = ImportanceWeighted(build(Plain()), kliep).fit(X, y).estimator_
            assert_allclose(outcome(trained), expected, atol=1e-9)
        assert getattr(trained, "scoring", None) == getattr(build(Plain()), "scoring", None)
        if name != "rfe":  # whose lambda cannot be pickled
            assert b"kliep_cvx" not in pickle.dumps(trained)


FROZEN = FrozenEstimator(Ridge().fit(X, Y))


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (TransformedTargetRegressor(), Y),
        (AdaBoostRegressor(KNeighborsRegressor(), n_estimators=3, **SEED), Y),
        (AdaBoostClassifier(LogisticRegression(), n_estimators=3, **SEED), TWO),
        (VotingRegressor([("a", AdaBoostRegressor(n_estimators=2, **SEED)), ("b", FROZEN)]), Y),
        (StackingRegressor([("a", FROZEN)], cv="prefit"), Y),
        (StackingRegressor([("a", Ridge())], Ridge(30), cv=2), Y),
        (BaggingRegressor(n_estimators=2, **SEED), Y),
        (RANSACRegressor(LinearRegression(), max_trials=3, **SEED), Y),
        (RidgeCV([0.1, 300], scoring=MSE, cv=2), Y),
        (CalibratedClassifierCV(FrozenEstimator(LogisticRegression().fit(X, TWO)), cv=2), TWO),
    ],
    ids=lambda value: type(value).__name__,
)
def test_equals_a_fit_by_hand_without_routing(estimator, y, kliep, routing):
    trained = ImportanceWeighted(estimator, kliep).fit(X, y).estimator_
    with config_context(enable_metadata_routing=False), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Since FrozenEstimator does not appear")
        expected = outcome(clone(estimator).fit(X, y, sample_weight=kliep.weights_))
    assert_allclose(outcome(trained), expected)


def test_bagging_follows_the_weights_or_is_refused(kliep, routing):
    slope = Ridge().fit(X, Y, sample_weight=kliep.weights_).coef_[0]
    bags = BaggingRegressor(make_pipeline(Ridge()), 10, **SEED)
    trained = ImportanceWeighted(bags, kliep).fit(X, Y).estimator_
    assert np.mean([bag[-1].coef_[0] for bag in trained]) == pytest.approx(slope, abs=0.1)
    assert Ridge().fit(X, Y).coef_[0] < slope - 0.3
    pasted = ImportanceWeighted(bags.set_params(bootstrap=False), kliep)
    if sklearn.__version__.startswith("1.7."):  # which multiplies, where later releases draw rows
        assert pasted.fit(X, Y).estimator_[0][-1].coef_[0] == pytest.approx(slope)
    else:
        with pytest.raises(ValueError, match="Set bootstrap=True"):
            pasted.fit(X, Y)


class Homemade(RegressorMixin, BaseEstimator):
    """A wrapper that knows nothing of routing."""

    def __init__(self, inner, forgets=False):
        self.inner = inner
        self.forgets = forgets

    def fit(self, X, y, sample_weight=None):
        given = {} if self.forgets else {"sample_weight": sample_weight}
        self.kept_ = {"model": (deepcopy(self.inner).fit(X, y, **given),)}
        return self

    def predict(self, X):
        return self.kept_["model"][0].predict(X)


class HomemadeSearch(RegressorMixin, BaseEstimator):
    def __init__(self, estimator, scoring):
        self.estimator = estimator
        self.scoring = scoring

    def fit(self, X, y, **params):
        self.score_ = get_scorer(self.scoring)(clone(self.estimator).fit(X, y, **params), X, y)
        return self


class Booster:
    """Like CatBoost: no base class, no routing, its own deepcopy and a score without weights."""

    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def get_params(self, deep=True):
        return {"alpha": self.alpha}

    def set_params(self, **params):
        vars(self).update(params)
        return self

    def fit(self, X, y, baseline=None, sample_weight=None, eval_set=None):
        self.eval_set_, self.ridge_ = eval_set, Ridge(self.alpha).fit(X, y, sample_weight)
        return self

    def predict(self, X):
        return self.ridge_.predict(X)

    def score(self, X, y):
        return r2_score(y, self.predict(X))

    def __deepcopy__(self, memo):
        return Booster(self.alpha)

    def __sklearn_tags__(self):
        return get_tags(Ridge())


class OddScore(Booster):
    def score(self, X, y):
        return -mean_squared_error(y, self.predict(X))


class RoutedBooster(RegressorMixin, BaseEstimator):
    """Like LightGBM and XGBoost: routable, with further arguments and no **kwargs."""

    def fit(self, X, y, sample_weight=None, eval_set=None):
        self.eval_set_, self.ridge_ = eval_set, Ridge().fit(X, y, sample_weight)
        return self

    def predict(self, X):
        return self.ridge_.predict(X)


def pipe(last):
    return Pipeline([("last", last)])


def grid(model, candidates=None, **settings):
    return GridSearchCV(model, candidates or {}, **{"cv": 2, **settings})


def held_out(metric, weights, folds=None):
    def score(fit, held):
        guess = Ridge().fit(X[fit], Y[fit], weights[fit]).predict(X[held])
        return metric(Y[held], guess, sample_weight=weights[held])

    return np.mean([score(*fold) for fold in folds or KFold(2).split(X)])


def own_scorer(model, X, y, sample_weight=None):
    return r2_score(y, model.predict(X), sample_weight=sample_weight)


@pytest.mark.parametrize(
    "search",
    [
        grid(Booster()),
        grid(pipe(Booster())),
        grid(pipe(KNeighborsRegressor()), {"last": [Booster()]}),
        grid(pipe("passthrough"), {"last": [Booster()]}, scoring="r2"),
        grid(Homemade(pipe(Booster()))),
        grid(Homemade(Booster())),
        grid(pipe(grid(Ridge()))),
        grid(grid(Ridge(), scoring=["r2", MSE], refit="r2")),
        grid(Ridge(), scoring=own_scorer),
        grid(Ridge(), scoring={"own": own_scorer, "mse": MSE}, refit="own"),
    ],
    ids=range(10),
)
def test_a_search_trains_and_scores_any_model_with_weights(search, kliep, routing):
    model = ImportanceWeighted(search, kliep).fit(X, Y)
    trained = model.estimator_
    assert_allclose(trained.best_score_, held_out(r2_score, kliep.weights_))
    assert_allclose(trained.predict(X), Ridge().fit(X, Y, kliep.weights_).predict(X))
    assert_allclose(model.score(X, Y), r2_score(Y, trained.predict(X)))
    assert_allclose(model.score(X, Y, GROUPS), r2_score(Y, model.predict(X), sample_weight=GROUPS))
    assert b"kliep_cvx" not in pickle.dumps(trained)


def test_the_weighted_scorer_does_not_count_twice(kliep, routing):
    inner = grid(Ridge(), scoring=make_weighted_scorer(kliep, "r2"))
    for search in (inner, grid(inner)):
        trained = ImportanceWeighted(search, kliep).fit(X, Y).estimator_
        assert_allclose(trained.best_score_, held_out(r2_score, kliep.weights_))


def test_a_score_that_does_not_decide_may_be_unweighted(kliep, routing):
    search = grid(Ridge(), scoring=["r2", "neg_max_error"], refit="r2")
    with pytest.warns(UserWarning, match="'neg_max_error' is reported without weights"):
        trained = ImportanceWeighted(search, kliep).fit(X, Y).estimator_
    assert_allclose(trained.best_score_, held_out(r2_score, kliep.weights_))


def test_an_inner_importance_weighted_multiplies_the_weights(kliep):
    model = ImportanceWeighted(ImportanceWeighted(Ridge(), kliep), kliep).fit(X, Y)
    assert_allclose(model.predict(X), Ridge().fit(X, Y, kliep.weights_**2).predict(X))


FORGETS = Homemade(Ridge(), forgets=True)
REFUSED = {
    "forgetful": (FORGETS, "Homemade does not pass sample_weight on to Ridge"),
    "one candidate": (grid(pipe(Ridge()), {"last": [Ridge(), FORGETS]}), "does not pass"),
    "in threads": (VotingRegressor([("a", Ridge()), ("b", FORGETS)], n_jobs=2), "does not pass"),
    "swapped in": (grid(pipe(Ridge()), {"last": [Ridge(), KNeighborsRegressor()]}), "takes no"),
    "member": (VotingRegressor([("a", Ridge()), ("b", KNeighborsRegressor())]), "takes no"),
    "final": (StackingRegressor([("a", Ridge())], KNeighborsRegressor()), "takes no"),
    "no model": (make_pipeline(StandardScaler(), "passthrough"), "takes no"),
    "all frozen": (VotingRegressor([("a", FROZEN)]), "frozen"),
    "frozen last": (pipe(FROZEN), "frozen"),
    "metric": (grid(Ridge(), scoring="neg_max_error"), "scoring .* takes no"),
    "callable": (grid(Ridge(), scoring=lambda model, X, y: 0), "scoring .* takes no"),
    "swallowed": (grid(Ridge(), scoring=make_scorer(lambda y, p, **_: 0)), "scoring .* takes no"),
    "own score": (grid(pipe(OddScore())), "score method .* takes no"),
    "own search": (HomemadeSearch(Ridge(), "r2"), "scores its models without"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_weights_that_stop_part_of_the_way_are_refused(name, kliep, routing):
    estimator, message = REFUSED[name]
    with parallel_config("threading"), pytest.raises(ValueError, match=message):
        ImportanceWeighted(estimator, kliep).fit(X, Y)


def test_a_member_or_scorer_that_declines_the_weights_gets_none(kliep):
    with config_context(enable_metadata_routing=True):
        declines = Ridge().set_fit_request(sample_weight=False)
        vote = VotingRegressor([("a", Ridge()), ("b", pipe(declines))])
        weighted, plain = ImportanceWeighted(vote, kliep).fit(X, Y).estimator_.estimators_
        scoring = get_scorer("r2").set_score_request(sample_weight=False)
        search = ImportanceWeighted(grid(declines, scoring=scoring), kliep).fit(X, Y).estimator_
    assert_allclose(weighted.coef_, Ridge().fit(X, Y, kliep.weights_).coef_)
    assert_allclose(plain[-1].coef_, Ridge().fit(X, Y).coef_)
    expected = held_out(lambda y, guess, sample_weight: r2_score(y, guess), kliep.weights_)
    assert_allclose(search.best_score_, expected)


EVAL_SET = [(X[:9], Y[:9])]


@pytest.mark.parametrize("booster", [Booster, RoutedBooster])
def test_further_arguments_reach_the_model_that_takes_them(booster, kliep, routing):
    expected = Ridge().fit(X, Y, kliep.weights_).coef_
    for estimator, find in [
        (booster(), lambda fitted: fitted),
        (pipe(pipe(booster())), lambda fitted: fitted[-1][-1]),
        (grid(pipe(Ridge()), {"last": [booster()]}), lambda fitted: fitted.best_estimator_[-1]),
        (VotingRegressor([("a", Ridge()), ("b", booster())]), lambda fitted: fitted.estimators_[1]),
    ]:
        model = ImportanceWeighted(estimator, kliep).fit(X, Y, eval_set=EVAL_SET)
        assert find(model.estimator_).eval_set_ is EVAL_SET
        assert_allclose(find(model.estimator_).ridge_.coef_, expected)
    with pytest.raises(TypeError, match="evalset"):
        ImportanceWeighted(pipe(booster()), kliep).fit(X, Y, evalset=EVAL_SET)


def test_arguments_may_name_their_step(kliep):
    model = ImportanceWeighted(grid(pipe(Booster())), kliep).fit(X, Y, last__eval_set=EVAL_SET)
    assert model.estimator_.best_estimator_[-1].eval_set_ is EVAL_SET
    with pytest.raises(ValueError, match="not last__sample_weight"):
        model.fit(X, Y, last__sample_weight=np.ones(len(X)))


@pytest.mark.parametrize("alias", ["eval_set", "watched"])
def test_requested_arguments_are_routed_from_outside(alias, kliep):
    with config_context(enable_metadata_routing=True):
        model = ImportanceWeighted(pipe(RoutedBooster().set_fit_request(eval_set=alias)), kliep)
        folds = cross_validate(model, X, Y, cv=2, params={alias: EVAL_SET}, return_estimator=True)
    assert all(fitted.estimator_[-1].eval_set_ is EVAL_SET for fitted in folds["estimator"])


def test_groups_reach_the_splitter_of_a_search(kliep, routing):
    search = pipe(grid(pipe(Ridge()), cv=GroupKFold(3)))
    trained = ImportanceWeighted(search, kliep).fit(X, Y, groups=GROUPS).estimator_[-1]
    folds = GroupKFold(3).split(X, groups=GROUPS)
    assert_allclose(trained.best_score_, held_out(r2_score, kliep.weights_, folds))
