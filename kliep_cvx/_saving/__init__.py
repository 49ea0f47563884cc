"""Saved models: NumPy arrays and a JSON header in one file, without pickle.

docs/saved-format.md describes the file. Tags and keys are the format; class names are not.
"""
