"""The gatekeeper's HTTP routes, which are its only I/O."""
