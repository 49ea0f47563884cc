"""Hypothesis strategies that draw the rows themselves, so that a failure shrinks."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays


@st.composite
def _samples(draw, cells, sigmas):
    width = draw(st.integers(1, 3))
    shapes = st.tuples(st.integers(3, 25), st.just(width))
    train, test = (draw(arrays(float, shapes, elements=cells, fill=st.nothing())) for _ in "12")
    return train, test, test[: draw(st.integers(1, 12))], draw(sigmas)


def overlapping_samples():
    """Training rows, test rows, centres and a sigma on which even the paper's step stays finite."""
    return _samples(st.floats(-2, 2, width=32), st.floats(1, 3))


def awkward_samples():
    """The same with ties, far outliers, and kernels from very narrow to nearly constant."""
    cells = st.integers(-3, 3).map(float) | st.floats(-3, 3, width=32) | st.floats(-300, 300)
    return _samples(cells, st.floats(-1.5, 2).map(lambda power: 10**power))


def counts_for(rows):
    """How often each row is repeated: maybe never, but the first at least once."""
    counts = arrays(int, len(rows) - 1, elements=st.integers(0, 3))
    return counts.map(lambda others: np.append(1, others))
