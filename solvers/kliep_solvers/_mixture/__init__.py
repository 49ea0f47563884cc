"""KLIEP with a mixture of basis functions: maximum likelihood over the simplex."""
