"""Redaction of content, masking of secrets, and owner-only files."""
