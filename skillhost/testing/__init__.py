"""Helpers for the tests of skills and plugins. Nothing here imports pytest."""

from skillhost.testing.sources import SourceContract

__all__ = ["SourceContract"]
