"""Diagnosis: reruns a run's failed cases under an intervention, and finds their common factors."""
