"""The runner as an HTTP service."""
