"""The algorithms: a folder for each program, and a file for each way to solve it."""
