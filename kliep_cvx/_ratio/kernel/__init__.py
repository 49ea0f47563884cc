"""The ratio as a sum of kernels."""
