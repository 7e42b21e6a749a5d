"""The data folder for code that all sessions share, such as a tool loader's servers."""

from pathlib import Path

from skillhost.scripts.folders import Folders, Tenant
from skillhost.skills.skill import Skill


def data_folder(skill: Skill) -> Path:
    """Return the folder in which a skill, or its plugin, keeps data that must last. This does not create the folder.

    It is for tool loaders, whose tools all sessions share. Scripts get the same folder as `$SKILL_DATA`, except in a
    view, which has data folders of its own. Pass the skill as the resolver lists it.
    """
    return Folders(Tenant(), session_id="", saved=None, workspace=None).data_folder(skill)
