"""A test of "both samples come from one population" that no learned axis can bias."""

from .combining import ALPHA, combine, p_value

__all__ = ["ALPHA", "combine", "p_value"]
