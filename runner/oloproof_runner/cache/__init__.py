"""The cache: which results of earlier runs a new run may reuse. Start at `reuse.py`."""
