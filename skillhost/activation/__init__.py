"""Activating a validated skill: checking its trust, and then loading its tools.

This happens once for each version of a skill, and all sessions share the result. It is not `Session.activate`, which is
a user's `/name` in one conversation.
"""
