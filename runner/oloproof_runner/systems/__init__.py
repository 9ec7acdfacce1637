"""The ways to call a system under test."""
