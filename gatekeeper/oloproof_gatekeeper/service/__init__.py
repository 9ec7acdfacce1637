"""The gatekeeper over HTTP, and what every service shares. The gatekeeper's only I/O is here."""
