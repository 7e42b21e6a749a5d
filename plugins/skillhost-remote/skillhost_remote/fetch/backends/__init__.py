"""The backends, one for each kind of source. Each is imported when a source of its kind is first fetched."""
