"""The runner over HTTP."""
