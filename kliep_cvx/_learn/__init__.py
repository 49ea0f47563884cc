"""Learners that know neither shift nor outcome."""
