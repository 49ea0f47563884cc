"""Step 4, diagnose: whether to use the weights, and the figures behind that verdict."""
