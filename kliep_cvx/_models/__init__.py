"""Step 3, model: points become a convex program, and its solution a ratio."""
