"""The ratio whose logarithm is linear in chosen columns."""
