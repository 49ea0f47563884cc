"""A test of "both samples come from one population" that no learned axis can bias."""

from .combining import ALPHA, CLEAR, combine, p_value

__all__ = ["ALPHA", "CLEAR", "combine", "p_value"]
