"""The workspace's JSON routes. `auth.py` checks who may call each."""
