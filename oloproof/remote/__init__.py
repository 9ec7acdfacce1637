"""Clients for a runner or a gatekeeper that runs as a service."""
