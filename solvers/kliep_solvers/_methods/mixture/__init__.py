"""Ways to solve the mixture program."""
