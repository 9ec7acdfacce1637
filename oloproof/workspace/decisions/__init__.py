"""Decides a stored run from its records, its project's settings and the workspace's own labels."""
