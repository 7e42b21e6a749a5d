"""One module for each kind of source, imported when a source of that kind is first fetched."""
