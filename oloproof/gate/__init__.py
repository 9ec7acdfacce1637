"""Runs a gate: the candidate, its baseline, the decision and the reports."""
