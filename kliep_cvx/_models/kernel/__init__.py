"""The ratio as a sum of Gaussian kernels."""
