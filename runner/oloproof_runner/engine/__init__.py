"""Runs a project: sets it up, calls the system, scores the outputs and records them."""
