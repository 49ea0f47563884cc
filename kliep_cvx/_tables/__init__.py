"""From containers and cells to streams of coded rows."""
