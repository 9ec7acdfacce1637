"""Calls to models: the providers, the clients, and how replies are read."""
