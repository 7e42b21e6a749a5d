"""What a conversation was told at its start, which never changes, and how the library has moved since."""

from collections.abc import Sequence

from skillhost.code.scripts import scripts_of
from skillhost.conversation import catalog
from skillhost.conversation.catalog import Catalog
from skillhost.conversation.envelope import Envelope, wrap
from skillhost.conversation.options import Options
from skillhost.conversation.state import OpeningState
from skillhost.errors import SkillError
from skillhost.library.selection import Selection
from skillhost.skill import Skill
from skillhost.text import quoted

_NOTICE_LINES = 20
UNCHANGED = wrap("library", "", "The skills are again those that the catalog lists.")


def offered(selection: Selection) -> list[Skill]:
    """The skills that a model may choose."""
    return selection.derived("offered", lambda: [skill for skill in selection.enabled if skill.model_invocable])


def catalog_of(selection: Selection, options: Options) -> Catalog:
    shape = (options.catalog_chars, options.style.tool("load"), options.style.tool("search"))
    return selection.derived(shape, lambda: catalog.render(offered(selection), *shape))


def actions(selection: Selection, options: Options) -> list[str]:
    """Which of our own tools the model gets."""
    if not selection.enabled:
        return []
    scripts = options.scripts and selection.derived("scripts", lambda: any(map(_has_scripts, selection.enabled)))
    optional = {"dispatch": options.dispatch, "script": scripts, "search": not catalog_of(selection, options).fits}
    return [*options.style.always, *(action for action, wanted in optional.items() if wanted)]


def _has_scripts(skill: Skill) -> bool:
    try:
        return bool(scripts_of(skill, skill.files()))
    except (SkillError, OSError, OverflowError):
        return False


def begin(selection: Selection, options: Options, resident: Sequence[Envelope]) -> OpeningState:
    listing = catalog_of(selection, options)
    loaded = ["These skills are already loaded:", *(envelope.text for envelope in resident)] if resident else []
    return OpeningState(
        instructions="\n\n".join(filter(None, [listing.text, *loaded])),
        actions=actions(selection, options),
        listed=_signatures(selection, options),
        unlisted=listing.unlisted,
    )


def _signatures(selection: Selection, options: Options) -> dict[str, int]:
    listing = catalog_of(selection, options)
    return selection.derived(
        ("signatures", listing.text), lambda: {s.name: catalog.signature(s) for s in listing.listed}
    )


def library_notice(opening: OpeningState, selection: Selection, options: Options) -> Envelope | None:
    """All the differences from the catalog, so that the latest notice stands alone."""
    listing, now, then = catalog_of(selection, options), _signatures(selection, options), opening["listed"]
    if now == then and listing.unlisted == opening["unlisted"]:
        return None
    different = [skill for skill in listing.listed if then.get(skill.name) != now[skill.name]]
    gone = [name for name in sorted(then) if not ((skill := selection.find(name)) and skill.model_invocable)]
    lines = ["", "The skill library has changed since the catalog was written."]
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
