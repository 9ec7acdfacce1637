"""Decides stored runs. The CLI, the SDK, `verify`, the workspace and managed jobs all use it."""
