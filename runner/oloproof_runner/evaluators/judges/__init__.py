"""Evaluators that call a model."""
