"""Code that runs beside the user's, under their interpreter: standard library only, Python 3.9+."""
