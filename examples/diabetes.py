"""Train on mostly lean patients, and predict for mostly heavy ones."""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error

from kliep_cvx import KLIEP
from kliep_cvx.solvers import compare

patients = load_diabetes(scaled=False)
X, y = patients.data, patients.target
bmi, pressure = (patients.feature_names.index(name) for name in ("bmi", "bp"))


def split(seed):
    """Make a patient's odds of being in the test sample rise with their body mass index."""
    heaviness = (X[:, bmi] - X[:, bmi].mean()) / X[:, bmi].std()
    is_test = np.random.default_rng(seed).logistic(size=len(X)) < heaviness
    return ~is_test, is_test


def errors(train, test, weights):
    """Return the test error of a model that sees only blood pressure, without and with weights."""
    seen = X[:, [pressure]]
    models = (LinearRegression().fit(seen[train], y[train], w) for w in (None, weights))
    return [mean_absolute_error(y[test], model.predict(seen[test])) for model in models]


train, test = split(0)
kliep = KLIEP(solver="ECOS").fit(X[train], X[test])
print("First ECOS weights:", kliep.weights_[:5].round(3))
print(f"Duality gap: {kliep.solution_.gap:.1e}, certified: {kliep.solution_.certified}\n")
print("Columns:", ", ".join(f"x{k}={name}" for k, name in enumerate(patients.feature_names)))
print(kliep.report(), end="\n\n")
print(compare(X[train], X[test]), end="\n\n")

print("Test error (MAE) of disease progression predicted from blood pressure")
print("split  no weights  weighted")
for seed in range(5):
    train, test = split(seed)
    plain, weighted = errors(train, test, KLIEP(solver="ECOS").fit(X[train], X[test]).weights_)
    print(f"{seed:5}{plain:12.1f}{weighted:10.1f}")
