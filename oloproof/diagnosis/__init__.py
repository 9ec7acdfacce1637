"""Diagnosis: repeats the failed cases of a run under an intervention, and names factors."""
