"""Taking skills and tools from other servers."""
