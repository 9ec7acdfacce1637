"""Estimates and intervals of one run's metrics, and of the differences between two runs."""
