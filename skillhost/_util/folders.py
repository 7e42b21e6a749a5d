"""Folders that hold what users' scripts made, and that only the OS user may open."""

import os
from pathlib import Path


def lasting_folder() -> Path:
    """The user's data folder for skillhost. Unlike the cache, nothing in it is deleted unasked."""
    import platformdirs

    return platformdirs.user_data_path("skillhost", appauthor=False)


def make_private_folder(folder: Path) -> Path:
    """Create a folder that only the user may open, and return it. One that exists keeps its permissions."""
    os.makedirs(folder, mode=0o700, exist_ok=True)
    return folder
