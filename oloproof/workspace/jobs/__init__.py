"""Managed jobs."""
