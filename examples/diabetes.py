"""A model is trained on mostly lean patients. How well will it do for mostly heavy ones?"""

import numpy as np
import pyarrow as pa
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict

from kliep_cvx import KLIEP, estimate_mean, estimate_score
from kliep_cvx.solvers import compare

patients = load_diabetes(scaled=False)
X, y = patients.data, patients.target
table = pa.table(dict(zip(patients.feature_names, X.T, strict=True)))  # or pandas, or Polars

# A patient's odds of being in the test sample rise with their body mass index.
bmi = table["bmi"].to_numpy()
is_test = np.random.default_rng(0).logistic(size=len(X)) < (bmi - bmi.mean()) / bmi.std()
X_train, X_test, y_train = table.filter(~is_test), table.filter(is_test), y[~is_test]

kliep = KLIEP(solver="ECOS").fit(X_train, X_test)
print("First ECOS weights:", kliep.weights_[:5].round(3))
print(f"Duality gap: {kliep.solution_.gap:.1e}, certified: {kliep.solution_.certified}\n")
print(kliep.report(), end="\n\n")
print(compare(X_train, X_test, sigma=3.0, standardize=True), end="\n\n")

print("How far will the disease progress in the test patients?")
print(estimate_mean(X_train, X_test, y_train, weighter=kliep))
print(f"Their labels, which were not used, give {y[is_test].mean():.1f}.\n")

print("How far off will a prediction from blood pressure be?")
pressure, model = table["bp"].to_numpy()[:, None], LinearRegression()
on_train = cross_val_predict(model, pressure[~is_test], y_train)  # out of sample
on_test = model.fit(pressure[~is_test], y_train).predict(pressure[is_test])
print(estimate_score(X_train, X_test, y_train, (on_train, on_test), "mae", weighter=kliep))
print(f"Their labels, which were not used, give {np.abs(on_test - y[is_test]).mean():.1f}.")
