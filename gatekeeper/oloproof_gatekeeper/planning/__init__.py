"""Sample sizes: what a suite can decide, and what would decide an undecided rule."""
