"""Code that runs in the user's process and interpreter: standard library only, Python 3.9+."""
