"""What is estimated: a figure of weighted rows, and how each row moves it."""
