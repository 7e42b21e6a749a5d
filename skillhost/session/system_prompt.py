"""What a conversation was told at its start, which never changes, and how the library has moved since."""

from collections.abc import Sequence

from skillhost._util.text import quoted
from skillhost.errors import SkillError
from skillhost.history.envelopes import Envelope, wrap
from skillhost.library.visible import VisibleSkills
from skillhost.scripts.runner import scripts_of
from skillhost.session import catalog
from skillhost.session.catalog import Catalog
from skillhost.session.options import Options
from skillhost.session.state import OpeningState
from skillhost.skills.skill import Skill

_NOTICE_LINES = 20
UNCHANGED = wrap("library", "", "The skills are again those that the catalog lists.")


def catalog_of(selection: VisibleSkills, options: Options) -> Catalog:
    shape = (options.catalog_chars, options.style.tool("load"), options.style.tool("search"))
    return selection.derived(shape, lambda: catalog.render(selection.offered, *shape))


def actions(selection: VisibleSkills, options: Options) -> list[str]:
    """Which of our own tools the model gets."""
    if not selection.enabled:
        return []
    # A list that can never change has to allow for a skill with scripts that comes later.
    scripts = options.scripts and (
        options.dispatch
        or selection.derived("scripts", lambda: any(selection.about(s, _has_scripts) for s in selection.enabled))
    )
    optional = {"dispatch": options.dispatch, "script": scripts, "search": not catalog_of(selection, options).fits}
    return [*options.style.always, *(action for action, wanted in optional.items() if wanted)]


def actions_now(opening: OpeningState, selection: VisibleSkills, options: Options) -> list[str]:
    """Those of the opening, and any that the library has come to need if the tool list may change."""
    first = opening["actions"]
    if not options.dispatch:
        return list(dict.fromkeys([*first, *actions(selection, options)]))
    # A conversation that began with native tools may be resumed with dispatch.
    return [*first, "dispatch"] if first and "dispatch" not in first else first


def _has_scripts(skill: Skill) -> bool:
    try:
        return bool(scripts_of(skill, skill.files()))
    except (SkillError, OSError, OverflowError):
        return False


def begin(selection: VisibleSkills, options: Options, resident: Sequence[Envelope]) -> OpeningState:
    listing = catalog_of(selection, options)
    loaded = ["These skills are already loaded:", *(envelope.text for envelope in resident)] if resident else []
    return OpeningState(
        instructions="\n\n".join(filter(None, [listing.text, *loaded])),
        actions=actions(selection, options),
        listed=_signatures(selection, options),
        unlisted=listing.unlisted,
    )


def _signatures(selection: VisibleSkills, options: Options) -> dict[str, int]:
    listing = catalog_of(selection, options)
    return selection.derived(
        ("signatures", listing.text), lambda: {s.name: catalog.signature(s) for s in listing.listed}
    )


def library_notice(opening: OpeningState, selection: VisibleSkills, options: Options) -> Envelope:
    """All the differences from the catalog, so that the latest notice stands alone."""
    listing, now, then = catalog_of(selection, options), _signatures(selection, options), opening["listed"]
    if now == then and listing.unlisted == opening["unlisted"]:
        return UNCHANGED
    if not actions_now(opening, selection, options):
        return UNCHANGED  # the model has no tool to load a skill with
    different = [skill for skill in listing.listed if then.get(skill.name) != now[skill.name]]
    gone = [name for name in sorted(then) if not ((skill := selection.find(name)) and skill.model_invocable)]
    lines = ["", "The skill library has changed. These are all its differences from the catalog."]
    if different:
        lines.append(f"New or updated, to load with {options.style.tool('load')}:")
        lines += [catalog.line(skill, 300) for skill in different[:_NOTICE_LINES]]
        if rest := different[_NOTICE_LINES:]:
            lines.append(f"Also: {_names([skill.name for skill in rest])}")
    if gone:
        lines.append(f"No longer available: {_names(gone)}")
    if listing.unlisted != opening["unlisted"]:
        lines.append(f"There are now {len(listing.listed) + listing.unlisted} skills in all.")
    return wrap("library", "", "\n".join([*lines, ""]))


def _names(names: list[str]) -> str:
    more = len(names) - _NOTICE_LINES
    return ", ".join(map(quoted, names[:_NOTICE_LINES])) + (f" and {more} more" if more > 0 else "")
