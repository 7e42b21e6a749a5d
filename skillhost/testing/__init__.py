"""Helpers for the tests of skills and plugins. Nothing here imports pytest."""

from skillhost.testing.skills import LoadedSkill, load_skill
from skillhost.testing.sources import SourceContract

__all__ = ["LoadedSkill", "SourceContract", "load_skill"]
