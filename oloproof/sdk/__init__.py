"""The Python SDK. Its public names are imported from `oloproof`."""
