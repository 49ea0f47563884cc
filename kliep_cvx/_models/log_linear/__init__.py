"""The log-linear model: weights under which chosen columns have their target means."""
