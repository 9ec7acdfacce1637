"""Decisions: from each rule's preconditions and threshold to the verdict and the exit code."""
