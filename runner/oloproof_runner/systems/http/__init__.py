"""`system.http`: its options, its requests, and how its responses are read."""
