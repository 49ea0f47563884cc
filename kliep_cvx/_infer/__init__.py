"""Estimates in the test population, with intervals."""
