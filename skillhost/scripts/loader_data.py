"""The data folder for code that all sessions share, such as a tool loader's servers."""

from pathlib import Path

from skillhost.scripts.folders import Folders, Tenant
from skillhost.skills.skill import Skill


def data_folder(skill: Skill) -> Path:
    """A listed skill's lasting folder, or its plugin's, as the resolver's own sessions have it. It is not made."""
    return Folders(Tenant(), session_id="", saved=None, workspace=None).data_folder(skill)
