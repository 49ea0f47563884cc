"""Predict each row's influence on a figure from its columns, cheaply and out of fold."""
