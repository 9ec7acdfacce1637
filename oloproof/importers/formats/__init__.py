"""One module for each result format. Each has a `FORMAT`."""
