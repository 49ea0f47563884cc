"""Saved models: NumPy arrays and a JSON header in one file, without pickle."""
