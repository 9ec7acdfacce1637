"""The HTTP server that the runner, the gatekeeper, the workspace and the collector share."""
