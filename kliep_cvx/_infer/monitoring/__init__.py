"""Compare each of many batches with the training rows."""
