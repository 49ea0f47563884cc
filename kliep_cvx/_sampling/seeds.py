"""A random stream for each step of a fit, so that a new draw in one changes no other."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np

RandomState = int | np.random.Generator | np.random.RandomState | None


@dataclass(frozen=True)
class Seeds:
    """The source of all of a fit's randomness."""

    root: int

    @classmethod
    def of(cls, random_state: RandomState) -> "Seeds":
        if isinstance(random_state, np.random.RandomState):
            return cls(int(random_state.randint(2**31)))
        if random_state is None or isinstance(random_state, np.random.Generator):
            return cls(int(np.random.default_rng(random_state).integers(2**63)))
        return cls(int(random_state))

    def stream(self, step: str) -> np.random.Generator:
        return np.random.default_rng([self.root, crc32(step.encode())])
