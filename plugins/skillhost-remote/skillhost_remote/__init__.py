"""Skills from git repositories, HTTPS sites, object stores and archives, pinned by a lock file.

The plugin is used through source strings and the `skillhost` commands. It has no Python API.

    plugin.py, commands.py    The entry points: the hook, and the commands add, remove, update and sync
    sources.py                Remote sources as a resolver sees them, either live or locked
    source_strings.py         Parsing a source string into an `Address` (address.py)
    versions.py               The record of one version of a skill, which cache.py and lockfile.py store
    fetch/                    Downloading skills into the cache, with one backend for each kind of source
    project/                  The work of the commands: locking, checking and reviewing skills
    targets/                  Keeping copies of skills in other agents' folders
    export/                   The command export

The other modules are helpers that several of these use.
"""
