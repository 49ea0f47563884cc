"""The estimators, and the ways in which their weights reach scikit-learn models."""
