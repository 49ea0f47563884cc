"""The samples: rows with their weights, clusters and folds, and the target."""
