"""Calls the system, evaluates its outputs and stores the evidence."""
