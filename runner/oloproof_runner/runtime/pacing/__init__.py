"""Decides when a call may start: under a rate limit, after refusals, and during an outage."""
