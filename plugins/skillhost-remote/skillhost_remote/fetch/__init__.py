"""Downloading a source's skills into the cache. `fetcher.Fetcher` is the way in."""
