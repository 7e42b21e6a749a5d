"""From sources to an immutable snapshot of skills: scanning, caching, precedence, search and activation."""
