"""Step 1, prepare: tables become streams of coded rows, with a draw to search on."""
