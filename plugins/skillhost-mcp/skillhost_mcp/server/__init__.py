"""Serving the skills of a resolver."""
