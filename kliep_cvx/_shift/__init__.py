"""The learned log ratio, and the two-sample test."""
