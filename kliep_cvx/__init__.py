"""Covariate-shift weights from KLIEP, solved as a certified convex program."""
