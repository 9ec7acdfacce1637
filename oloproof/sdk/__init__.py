"""The gate from Python. Its public names are imported from `oloproof`."""
