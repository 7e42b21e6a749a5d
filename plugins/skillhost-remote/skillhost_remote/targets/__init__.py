"""Copies of skills for other agents. A *target* is a folder that gets such copies, such as .claude/skills."""
