"""Whether to use the weights, and the figures behind that verdict."""
