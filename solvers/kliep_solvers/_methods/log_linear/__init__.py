"""Solvers of the log-linear program."""
