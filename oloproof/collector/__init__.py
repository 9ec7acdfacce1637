"""Serves the content of single cases to reviewers' browsers, from the user's own store."""
