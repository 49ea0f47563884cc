"""What a model may ask of its features."""

from typing import Protocol

from .._types import Floats, Indices


class FeatureMap(Protocol):
    """A function from coded rows to points. It is the part of the features that a model keeps."""

    @property
    def n_dimensions(self) -> int: ...

    def place(self, coded: Floats) -> Floats:
        """Return a row of coordinates for each coded row."""


class Features(Protocol):
    """A map that was made for two samples, and what it knows of their draws."""

    @property
    def map(self) -> FeatureMap: ...

    @property
    def held_out(self) -> tuple[Floats, Floats]:
        """Each draw's points, every row placed by a map that did not learn from that row."""

    @property
    def scale(self) -> Floats:
        """The change in each column that moves a point by one unit."""

    @property
    def details(self) -> dict[str, str]:
        """What was chosen, for ``cv_results_``."""

    def landmarks(self) -> tuple[Indices, Floats, bool]:
        """Return an order of the test draw, and its points in that order.

        The flag says whether rows at even steps stand for the sample best, not the first ones.
        """

    def tilt_until(self, cap: float | None) -> float | None:
        """Return how far the points are themselves the log weight; None if they are not at all."""

    def lengths(self, landmarks: Floats) -> tuple[list[float], Floats]:
        """Return distances over which the ratio may vary, and the score that each must earn."""
