"""The built-in tool loader, for tools that are written in Python."""
