"""The runner and the gatekeeper, reached by URL."""
