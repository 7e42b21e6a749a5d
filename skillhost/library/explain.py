"""The diagnostics of the visible skills, and the explanation that `Resolver.why` gives for a name."""

import os
from collections.abc import Iterable, Iterator

from skillhost._util.text import name_key, quoted, suggestion
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import SkillError
from skillhost.library.precedence import shadow_notice
from skillhost.library.visible import VisibleSkills
from skillhost.skills import manifest, vendors
from skillhost.skills.discovery import nested_skills
from skillhost.skills.entries import MANIFESTS, FolderEntry
from skillhost.skills.skill import Skill

_MAY_HIDE_SKILLS = ("depth-limit", "source-failed", "source-not-opened", "plugin-failed", "bad-distribution")


class Explanation(list[str]):
    """Sentences about one name."""

    found = True
    """False if no source has a skill, a refused skill or a skill's folder of that name."""


def diagnostics(visible: VisibleSkills) -> list[Diagnostic]:
    """The diagnostics of the skills and their sources, except those about a skill that a filter leaves out."""
    found = _recorded(visible)
    for skill in visible.everything():
        if skill.status == "shadowed" and (holder := visible.holder(name_key(skill.name))):
            found.append(shadow_notice(skill, holder))
    for skill in visible.enabled:
        if not skill.origin.vouched_for and (withheld := visible.gate_of(skill).withheld(skill)):
            found.append(withheld)
    return (
        found
        + visible.derived("missing requirements", lambda: _missing_requirements(visible))
        + _files_out_of_reach(visible)
    )


def _missing_requirements(visible: VisibleSkills) -> list[Diagnostic]:
    found = []
    for skill in visible.enabled:
        # Reading every skill's requirements would take a second in a large library.
        if "skills" in repr((skill.frontmatter.get("metadata"), skill.frontmatter.get("requires"))):
            for name in visible.requirements(skill).missing:
                message = f"{quoted(skill.name)} requires {quoted(name)}, which is no skill that the model may load."
                found.append(report("missing-requirement", message, path=skill.location, skill=skill.name))
    return found


def _files_out_of_reach(visible: VisibleSkills) -> list[Diagnostic]:
    """A warning for each skill that names a file above its source's folder.

    That takes reading the body, so only the skills in use and those of a source inside an agent plugin are checked.
    """
    from skillhost.library.reading import outside_collection
    from skillhost.skills.written_paths import plugin_above

    collections = {skill.entry.collection for skill in visible.enabled}
    in_plugin = {each for each in collections if each and not each.is_plugin and plugin_above(each.folder)}
    in_use = {location for level in visible.levels for location in level.library.gate.activations.locations()}
    skills = [
        skill for skill in visible.enabled if skill.entry.collection in in_plugin or skill.entry.location in in_use
    ]
    return list(filter(None, map(outside_collection, skills)))


def _recorded(visible: VisibleSkills) -> list[Diagnostic]:
    found: list[Diagnostic] = []
    if visible.parent:
        found += _through_filter(visible, _recorded(visible.parent))
    if visible.own:
        found += [*visible.own.snapshot.diagnostics, *visible.own.library.gate.activations.problems()]
    return found


def _through_filter(visible: VisibleSkills, problems: list[Diagnostic]) -> Iterator[Diagnostic]:
    """The problems that pass the filter. They are matched by name and path, since some are about no valid skill."""
    names = visible.filter.names
    named_skills = [skill for skills in visible.filter_matches.values() for skill in skills]
    named_skills += [skill for skill in _refused(visible) if not names.isdisjoint(_qualified_forms(skill))]
    places: dict[str, list[str]] = {}
    for skill in named_skills:
        places.setdefault(skill.name, []).append(skill.entry.location)

    def is_named(problem: Diagnostic, skill: str) -> bool:
        folder = name_key(folder_of(problem))
        if name_key(skill) in names or (folder in names and not visible.names.is_known(folder)):
            return True
        path = problem.path or ""
        return any(path.startswith((place + "/", place + os.sep)) for place in places.get(skill, ()))

    for problem in problems:
        if problem.skill is None or visible.filter.lets_through(is_named(problem, problem.skill)):
            yield problem


def _qualified_forms(skill: Skill) -> tuple[str, str]:
    qualified = name_key(skill.qualified_name)
    return qualified, qualified.removesuffix(name_key(skill.name)) + "*"


def _refused(visible: VisibleSkills) -> Iterator[Skill]:
    for level in visible.levels:
        for skills in level.snapshot.refused.values():
            yield from skills


def folder_of(problem: Diagnostic) -> str:
    """The name of the folder of the skill that a diagnostic is about."""
    folder, file = os.path.split(problem.path or "")
    if os.path.basename(folder) == "tools" and file.endswith(".py"):
        return os.path.basename(os.path.dirname(folder))
    if file.lower() in MANIFESTS or file.endswith(".py"):
        return os.path.basename(folder)
    return problem.skill or ""


def unmatched_names(visible: VisibleSkills) -> list[Diagnostic]:
    """A warning for each name in `skills.disabled` or in this view's filter that stands for no skill."""
    entries = {name: f"skills.disabled in {where}" for name, where in visible.disabled.items()}
    entries |= dict.fromkeys(visible.filter.names, "exclude" if visible.filter.include is None else "include")
    found = []
    for name, where in sorted(entries.items()):
        if not _any_source_has(visible, name):
            near = _did_you_mean(visible, name)
            found.append(report("unmatched-name", f"{where} names {quoted(name)}, which is not a skill.{near}"))
    return found


def _did_you_mean(visible: VisibleSkills, name: str) -> str:
    """A hint for a filter's name that stands for no skill. It may be meant as all skills of an agent plugin."""
    if visible.names.matching(f"{name}:*", visible.rivals, to_hide=False):
        return f" Did you mean {quoted(f'{name}:*')}, which stands for all of its skills?"
    return suggestion(name, (skill.lookup_name for skill in visible.enabled))


def _any_source_has(visible: VisibleSkills, name: str) -> bool:
    def rivals(normal_name: str) -> list[Skill]:
        return [skill for level in visible.levels for skill in level.snapshot.rivals(normal_name)]

    if visible.filter_matches.get(name) or visible.names.matching(name, rivals, to_hide=True):
        return True
    return any(name in map(name_key, (s.name, s.qualified_name, s.entry.folder_name)) for s in _refused(visible))


def require_included(unfiltered: VisibleSkills, names: Iterable[str]) -> None:
    """Raise `ValueError` for a name in `include` that stands for no skill."""
    for name in sorted(names):
        if not unfiltered.names.matching(name, unfiltered.rivals, to_hide=False):
            causes = [f" {problem}" for problem in _problems_of(unfiltered, [name]) if problem.severity == "error"]
            hint = causes[0] if causes else _did_you_mean(unfiltered, name)
            raise ValueError(f"include names {quoted(name)}, which is not a skill.{hint}")


def explain(visible: VisibleSkills, unfiltered: VisibleSkills, name: str, setup: Iterable[Diagnostic]) -> Explanation:
    """Explain a name. `unfiltered` is all that the caller may see. `setup` has problems of plugins and config."""
    normal_name = name_key(name)
    named = unfiltered.names.matching(normal_name, unfiltered.rivals, to_hide=True)
    if unfiltered.names.is_known(normal_name):
        named = visible.enabled_with_name(normal_name) or visible.with_name(normal_name)[:1] or named[:1]
    lines = Explanation(line for skill in named for line in _status_lines(visible, skill))
    if len(peers := visible.enabled_with_name(normal_name)) > 1:
        lines.append(f"The plain name {quoted(name)} means {peers[0].qualified_name}.")
    for problem in _problems_of(unfiltered, [name, *(skill.name for skill in named)]):
        lines.append(f"Refused: {problem}" if problem.severity == "error" else str(problem))
    lines += [line for skill in named for line in _limits(skill) if line not in lines]
    if not lines:
        lines += map(str, _nested(unfiltered, normal_name))
    if not lines:
        lines.found = False
        near = suggestion(name, (skill.lookup_name for skill in unfiltered.enabled))
        lines.append(f"No source has a skill or a skill's folder named {quoted(name)}.{near}")
        lines += [str(problem) for problem in (*setup, *diagnostics(unfiltered)) if problem.code in _MAY_HIDE_SKILLS]
    return lines


def _status_lines(visible: VisibleSkills, skill: Skill) -> Iterator[str]:
    normal_name = name_key(skill.name)
    place = f"{skill.location} ({skill.source})"
    if not any(rival.entry is skill.entry for rival in visible.rivals(normal_name)):
        yield f"{skill.name} is filtered out by include or exclude: {place}"
    elif disabled_as := visible.disabled_by(skill.entry):
        yield f"{skill.name} is disabled in {visible.disabled[disabled_as]}: {place}"
    elif not any(other.entry is skill.entry and other.status == "enabled" for other in visible.with_name(normal_name)):
        yield f"{skill.name} is shadowed: {place}"
    else:
        yield f"{skill.lookup_name} is enabled: {place}"
    if not skill.model_invocable:
        yield "The model does not see it (disable-model-invocation or agents/openai.yaml); only a user invokes it."
    if not skill.user_invocable:
        yield "The user cannot invoke it (user-invocable: false); only the model can load it."


def _limits(skill: Skill) -> list[str]:
    """A line for each thing that the skill asks for and that has no effect here."""
    from skillhost.library.reading import outside_collection

    try:
        return [str(note) for note in (*vendors.without_effect(skill), outside_collection(skill)) if note]
    except SkillError:
        return []  # its diagnostics say why it cannot be read


def _problems_of(visible: VisibleSkills, names: Iterable[str]) -> list[Diagnostic]:
    normal_names = set(map(name_key, names))
    return [
        problem
        for problem in dict.fromkeys(diagnostics(visible))
        if problem.skill and not normal_names.isdisjoint((name_key(problem.skill), name_key(folder_of(problem))))
    ]


def _nested(visible: VisibleSkills, normal_name: str) -> Iterator[Diagnostic]:
    """A note for each SKILL.md of this name that lies inside another skill, where discovery does not look."""
    parents = [skill.entry for skill in visible.everything()]
    for note in nested_skills(entry for entry in parents if isinstance(entry, FolderEntry)):
        nested = FolderEntry.at(note.path or "")
        is_found = any(nested.location in level.library.sources.locations for level in visible.levels)
        if not is_found and normal_name in (name_key(nested.folder_name), name_key(manifest.read(nested).name)):
            yield note
