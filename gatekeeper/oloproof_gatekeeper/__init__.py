"""Observations and a policy in; metrics, decisions and an exit code out. No I/O, no content."""
