"""The log-linear program, whose optimum gives chosen features their target means."""
