"""Decides stored runs, for the CLI, the SDK, `verify`, the workspace and managed jobs alike."""
