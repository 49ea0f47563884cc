"""From the user's tables to rows of numbers, in memory or on Dask."""
