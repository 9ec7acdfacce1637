"""Bundles: a run's evidence as plain files, to keep, to send, to compare against and to verify."""
