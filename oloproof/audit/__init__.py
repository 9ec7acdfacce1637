"""`methods --audit`: measures how often the whole gate passes a release that misses its rule."""
