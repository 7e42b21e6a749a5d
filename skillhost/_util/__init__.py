"""Plumbing that knows nothing of skills: safe text, limits, files, the log, and sync and async calls."""
