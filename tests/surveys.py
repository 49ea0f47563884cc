"""A small survey, its population, and the check that one is weighted to the other."""

import numpy as np
import pandas as pd

MARGINS = {"age": 47.2, "region": {"east": 0.2, "north": 0.3, "south": 0.5}}


def survey(n_rows=400, shift=0.0, seed=0):
    rng = np.random.default_rng(seed)
    regions = np.array([1, 1 + shift, 1 + 2 * shift])
    return pd.DataFrame(
        {
            "age": rng.normal(44 + 5 * shift, 10, n_rows),
            "region": rng.choice(["east", "north", "south"], n_rows, p=regions / regions.sum()),
            "income": rng.lognormal(0.3 * shift, 0.5, n_rows),
        }
    )


TRAIN, TEST = survey(), survey(300, 1, seed=1)


def figures(table, weights=None):
    """Return each number's mean among those who gave one, and all shares, the missing included."""
    weights = np.ones(len(table)) if weights is None else np.asarray(weights)
    result = {}
    for name, cells in table.items():
        given = cells.notna().to_numpy()
        result[name, "missing"] = np.average(~given, weights=weights)
        if pd.api.types.is_numeric_dtype(cells):
            result[name] = np.average(cells[given], weights=weights[given])
        else:
            for level in cells[given].unique():
                result[name, level] = np.average(cells == level, weights=weights)
    return result
