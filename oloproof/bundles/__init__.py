"""Bundles: a run's evidence as plain files, which can be shared, verified or used as a baseline."""
