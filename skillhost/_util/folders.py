"""Small helpers for folders: where lasting data goes, private permissions, and containment."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path


def lasting_folder() -> "Path":
    """The user's data folder for skillhost. Unlike the cache, nothing in it is deleted unasked."""
    import platformdirs

    return platformdirs.user_data_path("skillhost", appauthor=False)


def is_within(path: str, folder: str) -> bool:
    """Whether a path is the folder or lies below it. Both must be absolute and normalised."""
    return os.path.normcase(os.path.join(path, "")).startswith(os.path.normcase(os.path.join(folder, "")))


def make_private_folder(folder: "Path") -> "Path":
    """Create a folder that only the user may open, and return it. One that exists keeps its permissions."""
    os.makedirs(folder, mode=0o700, exist_ok=True)
    return folder
