"""Covariate shifts whose true density ratio is known.

Each maps a NumPy generator to (X_train, X_test, true ratio at the training rows).
"""

import numpy as np
from scipy import stats
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_wine


def weight_error(weights, truth):
    """Share of the total weight that sits on the wrong rows: 0 is perfect, 1 the worst."""
    weights = np.asarray(weights, dtype=float).ravel()
    if not np.isfinite(weights).all() or weights.sum() <= 0:
        return 1.0
    return float(np.abs(weights / weights.sum() - truth / truth.sum()).sum() / 2)


def normal(n_train, n_test, columns, means, sd=1.0, train_sd=1.0, train_mean=0.0):
    """Independent normal columns; `means` are those of the leading test columns."""
    mean = np.pad(means, (0, columns - len(means)))

    def draw(rng):
        train = rng.normal(train_mean, train_sd, (n_train, columns))
        test = rng.normal(mean, sd, (n_test, columns))
        log_ratio = stats.norm.logpdf(train, mean, sd) - stats.norm.logpdf(
            train, train_mean, train_sd
        )
        return train, test, np.exp(log_ratio.sum(axis=1))

    return draw


def marginals(pairs, n_train=1000, n_test=1000):
    """Independent columns, each a (training, test) pair of SciPy distributions."""

    def log_density(law, x):
        return law.logpmf(x) if hasattr(law.dist, "pmf") else law.logpdf(x)

    def draw(rng):
        train = np.column_stack([p.rvs(n_train, random_state=rng) for p, _ in pairs])
        test = np.column_stack([q.rvs(n_test, random_state=rng) for _, q in pairs])
        log_ratio = sum(
            log_density(q, x) - log_density(p, x) for (p, q), x in zip(pairs, train.T, strict=True)
        )
        return train.astype(float), test.astype(float), np.exp(log_ratio)

    return draw


def correlated(columns, block, before, after, means=()):
    """Normal columns whose leading `block` share one correlation."""

    def law(correlation, mean):
        covariance = np.eye(columns)
        covariance[:block, :block] += correlation * (1 - np.eye(block))
        return stats.multivariate_normal(np.pad(mean, (0, columns - len(mean))), covariance)

    def draw(rng):
        p, q = law(before, ()), law(after, means)
        train, test = p.rvs(1000, random_state=rng), q.rvs(1000, random_state=rng)
        return train, test, np.exp(q.logpdf(train) - p.logpdf(train))

    return draw


def clusters(means, before, after):
    """Unit normal clusters whose shares change."""
    means = np.asarray(means, dtype=float)

    def draw(rng):
        train, test = (
            means[rng.choice(len(means), 1000, p=shares)] + rng.normal(size=(1000, means.shape[1]))
            for shares in (before, after)
        )
        density = np.exp(-0.5 * ((train[:, None] - means) ** 2).sum(axis=2))
        return train, test, (density @ after) / (density @ before)

    return draw


def split(load, log_odds, rows=None):
    """Send each row to the test sample with known odds, which are then the true ratio."""

    def draw(rng):
        table = load(rng)
        if rows:
            table = table[rng.permutation(len(table))[:rows]]
        chance = expit(log_odds((table - table.mean(axis=0)) / (table.std(axis=0) + 1e-12)))
        is_test = rng.random(len(table)) < chance
        return table[~is_test], table[is_test], (chance / (1 - chance))[~is_test]

    return draw


def mixed_units(rng):
    train, test, truth = normal(1000, 1000, 3, [1.0])(rng)
    return train * [0.01, 1, 1e4], test * [0.01, 1, 1e4], truth


def diabetes(rng):
    return load_diabetes(scaled=False).data


def cancer(rng):
    return load_breast_cancer().data


def survey(rng):
    from statsmodels.datasets import fair

    return fair.load_pandas().exog.to_numpy(float)


def noise(columns):
    return lambda rng: rng.normal(size=(2000, columns))


def unchanged(law, columns):
    return [(law, law)] * columns


FIVE_MEANS = [[0, 0], [3, 3], [-3, 3], [3, -3], [-3, -3]]
FIVE_SHARES = [0.4, 0.3, 0.1, 0.1, 0.1], [0.05, 0.1, 0.45, 0.35, 0.05]
FAVOURED_CODES = stats.rv_discrete(values=(range(40), np.tile([4, 1, 1, 2], 10) / 80))()

TWELVE = {
    "far-2d": normal(1000, 1500, 2, [1, 1], 0.5, 0.5),
    "narrow-1d": normal(200, 1000, 1, [2], 0.25, 0.5, 1.0),
    "small-5d": normal(100, 1000, 5, [1.0]),
    "small-20d": normal(100, 1000, 20, [1.0]),
    "one-of-10d": normal(1000, 1000, 10, [1.0]),
    "no-shift": normal(1000, 1000, 5, [0.0]),
    "narrow-5d": normal(1000, 1000, 5, [0.3], 0.6),
    "clusters": clusters(FIVE_MEANS, *FIVE_SHARES),
    "mixed-units": mixed_units,
    "diabetes": split(diabetes, lambda z: 1.2 * z[:, 2] - 0.6 * z[:, 0]),
    "cancer": split(cancer, lambda z: 1 - 1.5 * np.abs(z[:, 1])),
    "survey": split(survey, lambda z: 1.5 * np.tanh(z[:, 0] * z[:, 1]) + 0.5 * z[:, 4], 2400),
}

FURTHER = {
    "log-normal": marginals(
        [(stats.lognorm(1.5), stats.lognorm(1.5, scale=3)), *unchanged(stats.lognorm(1.5), 4)]
    ),
    "exponential": marginals([(stats.expon(), stats.expon(scale=0.6))] * 3),
    "student-t": marginals([(stats.t(2), stats.t(2, 1))] * 2 + unchanged(stats.t(2), 3)),
    "cauchy": marginals([(stats.cauchy(), stats.cauchy(0, 2.5)), *unchanged(stats.cauchy(), 2)]),
    "binary": marginals(
        [(stats.bernoulli(0.3), stats.bernoulli(0.6))] * 3 + unchanged(stats.bernoulli(0.2), 12)
    ),
    "counts": marginals(
        [(stats.poisson(2), stats.poisson(3))] * 2 + unchanged(stats.poisson(1), 4)
    ),
    "three-of-60d": normal(1000, 1000, 60, [0.7, -0.5, 0.4]),
    "one-of-200d": normal(500, 500, 200, [0.8]),
    "correlation": correlated(6, 2, 0.0, 0.7),
    "all-correlations": correlated(6, 6, 0.0, 0.4),
    "against-the-grain": correlated(8, 8, 0.8, 0.8, [0.4, -0.4]),
    "every-of-20d": normal(1000, 1000, 20, [0.15, -0.15] * 10),
    "every-of-50d": normal(1000, 1000, 50, [0.1] * 50),
    "faint": normal(1000, 1000, 5, [0.2]),
    "few-test": normal(5000, 60, 5, [0.8]),
    "few-train": normal(60, 5000, 5, [0.8]),
    "wider": normal(1000, 1000, 3, [0.0], 1.3),
    "clusters-6d": clusters(2 * stats.norm.rvs(size=(5, 6), random_state=1), *FIVE_SHARES),
    "clusters-in-noise": clusters(np.pad(FIVE_MEANS, ((0, 0), (0, 8))), *FIVE_SHARES),
    "codes": marginals([(stats.randint(0, 40), FAVOURED_CODES), *unchanged(stats.norm(), 3)]),
    "wave": split(noise(4), lambda z: 1.2 * np.sin(3 * z[:, 0])),
    "step": split(noise(4), lambda z: 2.0 * (z[:, 0] > 0.5) - 0.7),
    "oblique-band": split(noise(6), lambda z: 1.2 - np.abs(z[:, :3].sum(axis=1))),
    "three-way": split(noise(5), lambda z: np.sign(z[:, :3].prod(axis=1))),
    "wine": split(lambda rng: load_wine().data, lambda z: z[:, 0] - 0.5 * z[:, 9]),
    "digits": split(lambda rng: load_digits().data, lambda z: 0.8 * z[:, 20] - 0.6 * z[:, 43]),
    "cancer-size": split(cancer, lambda z: 1.5 * np.tanh(z[:, 3]) + 0.5 * z[:, 8]),
}
