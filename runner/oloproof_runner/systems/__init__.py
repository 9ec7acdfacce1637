"""The system under test: its config, and how each kind of system is called."""
