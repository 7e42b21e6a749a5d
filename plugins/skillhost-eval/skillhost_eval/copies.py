"""The copies of skills on which requests are tried, so that no skill's code can run."""

from collections.abc import Iterable

import yaml

from skillhost import ConfigError, Resolver, Skill, SkillEntry, Source

_SEARCH_ONLY_KEYS = ("tags", "keywords", "triggers")
"""Search reads these keys, but a model is never shown them."""


class SkillCopy(SkillEntry):
    """A skill with its SKILL.md written anew. No trust or signature covers the new text, so its code cannot run."""

    def __init__(self, skill: Skill, *, body: str, with_files: bool = True) -> None:
        super().__init__(skill.entry.id, location=f"<copy of {skill.location}>")
        self.original = skill
        self.namespace = skill.entry.namespace
        self._with_files = with_files
        fields = {**skill.frontmatter, "name": skill.name}
        if not body:
            fields = {key: value for key, value in fields.items() if key not in _SEARCH_ONLY_KEYS}
            fields["metadata"] = {key: value for key, value in skill.metadata.items() if key not in _SEARCH_ONLY_KEYS}
        header = yaml.dump(fields, Dumper=yaml.CSafeDumper)
        # The comment keeps the copy apart from its original, and from another skill's that differs only in its body.
        self._text = f"---\n# {skill.location!a}\n{header}---\n{body}"

    def files(self) -> Iterable[str]:
        """The other files are there for validators that ask for them."""
        return ["SKILL.md", *(self.original.files() if self._with_files else ())]

    def read(self, path: str, limit: int) -> bytes:
        return self._text.encode() if path == "SKILL.md" else self.original.read_bytes(path)


def view_of_copies(resolver: Resolver, *, with_bodies: bool) -> Resolver:
    """A view with a copy of each skill that a model may pick. Without bodies, search sees only what a catalog shows.

    Raises `ConfigError` if a copy is refused, since the results would then be wrong.
    """
    skills = [skill for skill in resolver.skills() if skill.model_invocable]
    entries = [SkillCopy(skill, body=skill.body if with_bodies else "") for skill in skills]
    view = resolver.view(include=[], add=[Source(name="eval", scan=lambda: entries)])
    offered = {skill.entry for skill in view.skills()}
    if refused := next((entry for entry in entries if entry not in offered), None):
        cause = " ".join(view.why(refused.original.name))
        raise ConfigError(f"Requests are tried on a copy of each skill, and one of the copies was refused. {cause}")
    return view


def original_name(copy: Skill) -> str:
    """The name of the skill from which this one was copied."""
    assert isinstance(copy.entry, SkillCopy)
    return copy.entry.original.lookup_name
