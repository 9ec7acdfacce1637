"""Evaluators, which judge one case at a time. `registry` lists the types."""
