"""From samples to a convex program, and from its solution to a density ratio."""
