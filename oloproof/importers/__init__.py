"""Reads the result files of other evaluation tools, and stores them as runs."""
