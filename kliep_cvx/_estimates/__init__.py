"""Means and scores on the test population, with intervals, for one batch or for many."""
