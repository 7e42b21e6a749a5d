"""What breaks when a skill's shared files are moved into its folder. Only its Markdown is rewritten to match."""

import collections
from collections.abc import Iterable, Mapping

from skillhost import Resolver, Skill


def files_naming(skill: Skill, moved: Iterable[str]) -> dict[str, set[str]]:
    """Find the skill's own files, other than Markdown, that name a moved file. Returns the paths as each wrote them."""
    if all(path.lower().endswith(".md") for path in skill.files()):
        return {}  # which saves a search through the files of most skills
    moved = set(moved)
    naming = collections.defaultdict(set)
    for source, written, target in skill.mentions():
        is_rewritten_or_moved = source.lower().endswith(".md") or source.startswith("../")
        if written and target in moved and not is_rewritten_or_moved:
            naming[source].add(written)
    return naming


def broken_scripts(resolver: Resolver, skill: Skill, naming: Mapping[str, set[str]]) -> list[str]:
    """Return the scripts in `naming` that clearly mean the moved file. A bare "README.md" may well be the user's."""
    clear = {file for file, paths in naming.items() if any("../" in path or path.startswith("$") for path in paths)}
    return sorted(clear.intersection(resolver.inspect(skill).scripts)) if clear else []
