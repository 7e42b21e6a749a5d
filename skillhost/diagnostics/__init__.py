"""The `Diagnostic` record, and the list of skillhost's own diagnostic codes."""
