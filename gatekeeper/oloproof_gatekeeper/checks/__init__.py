"""Checks that refuse a malformed request before any number is computed."""
