"""Why a skill is absent, or has the status that it has."""

from collections.abc import Iterable, Iterator

from skillhost._util.text import name_key, quoted, suggestion
from skillhost.diagnostics.diagnostic import Diagnostic
from skillhost.library.visible import VisibleSkills, folder_of
from skillhost.skills import manifest
from skillhost.skills.discovery import nested_skills
from skillhost.skills.entries import FolderEntry

_MAY_HIDE_SKILLS = ("depth-limit", "source-failed", "source-not-opened", "plugin-failed", "bad-distribution")


def problems_of(selection: VisibleSkills, name: str) -> list[Diagnostic]:
    key = name_key(name)
    return [d for d in selection.diagnostics() if d.skill and key in (name_key(d.skill), name_key(folder_of(d)))]


def explain(
    selection: VisibleSkills,
    unfiltered: VisibleSkills,
    name: str,
    disabled: dict[str, str],
    setup: Iterable[Diagnostic] = (),
) -> list[str]:
    """A line for each fact. `unfiltered` is as much as the asker may know of; `setup` is about plugins and config."""
    qualified = unfiltered.find(name)
    keys = sorted(unfiltered.keys_matching(name_key(qualified.name if qualified else name)))
    skills = [(selection.contenders(key) or unfiltered.contenders(key))[0] for key in keys]
    lines = []
    for skill in skills:
        key, place = name_key(skill.name), f"{skill.location} ({skill.source})"
        if selection.winner(key) is not skill:
            lines.append(f"{skill.name} is filtered out by include or exclude: {place}")
        elif skill.status == "disabled":
            where = disabled.get(key) or disabled.get(name_key(skill.entry.folder_name), "config")
            lines.append(f"{skill.name} is disabled in {where}: {place}")
        else:
            lines.append(f"{skill.name} is enabled: {place}")
        if not skill.model_invocable:
            lines.append("The model does not see it (disable-model-invocation); only the user can invoke it.")
        if not skill.user_invocable:
            lines.append("The user cannot invoke it (user-invocable: false); only the model can load it.")
    names = dict.fromkeys([name, *(skill.name for skill in skills)])
    problems = dict.fromkeys(problem for known in names for problem in problems_of(unfiltered, known))
    lines += [f"{'Refused: ' if problem.severity == 'error' else ''}{problem}" for problem in problems]
    lines = lines or [str(note) for note in _nested(unfiltered, name_key(name))]
    if not lines:
        near = suggestion(name, (skill.name for skill in unfiltered.enabled))
        lines.append(f"No source has a skill or a skill's folder named {quoted(name)}.{near}")
        lines += [str(d) for d in (*setup, *unfiltered.diagnostics()) if d.code in _MAY_HIDE_SKILLS]
    return lines


def _nested(selection: VisibleSkills, key: str) -> Iterator[Diagnostic]:
    """Discovery does not look inside a skill, so that is done here."""
    parents = [skill.entry for skill in selection.everything()]
    for note in nested_skills(entry for entry in parents if isinstance(entry, FolderEntry)):
        nested = FolderEntry.at(note.path or "")
        if key in (name_key(nested.folder_name), name_key(manifest.read(nested)[0])):
            yield note
