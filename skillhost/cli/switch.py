"""Enabling and disabling skills in config."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from skillhost._util.text import name_key
from skillhost.cli.options import pass_resolver, skill_argument, startup_options
from skillhost.cli.output import say

if TYPE_CHECKING:
    from skillhost.resolver import Resolver
    from skillhost.skills.skill import Skill


@click.command()
@skill_argument("names", nargs=-1, required=True)
@click.option("--project", is_flag=True, help="Write to the project's skillhost.toml instead of your user config.")
@pass_resolver
def disable(resolver: "Resolver", names: tuple[str, ...], project: bool) -> None:
    """Hide skills from every agent that reads your config.

    A qualified name, such as hr:payroll, hides that skill and leaves others of the same name.
    """
    from skillhost.config.editing import edit_config

    skills = resolver.skills(all=True)  # `get` does not know those that are disabled already
    known = {name_key(known_as) for skill in skills for known_as in (skill.name, skill.qualified_name)}
    for name in names:
        if name_key(name) not in known:
            resolver.get(name)  # raises with the nearest names
    files = _config_files()
    path = files.project[0] if project else files.given or files.user
    if path.suffix.lower() == ".json":
        raise click.ClickException(f"{path} is JSON, and only TOML config is edited. Add the name to skills.disabled.")
    with edit_config(path) as document:
        disabled = document.setdefault("skills", {}).setdefault("disabled", [])
        disabled.extend([name for name in dict.fromkeys(names) if name not in disabled])
    for name in names:
        say(f"Disabled {name} in {path}")


@click.command()
@skill_argument("names", nargs=-1, required=True)
@pass_resolver
def enable(resolver: "Resolver", names: tuple[str, ...]) -> None:
    """Enable skills that your config or the project's has disabled."""
    for name in names:
        edited = _remove_entries(resolver, [name])
        if not _is_enabled(resolver, name):
            edited += _remove_entries(resolver, _other_names(resolver, name))
        if not _is_enabled(resolver, name) and _skills_named(resolver, name):
            reason = resolver.why(name)[0]
            advice = "Edit the config by hand: this command changes no JSON file, and no entry that covers other skills"
            raise click.ClickException(f"{reason}. {advice}.")
        if edited:
            say(f"Enabled {name} in {', '.join(map(str, dict.fromkeys(edited)))}")
        else:
            resolver.get(name)  # raises with the nearest names
            say(f"{name} is already enabled")


def _is_enabled(resolver: "Resolver", name: str) -> bool:
    try:
        resolver.get(name)
    except LookupError:
        return False
    return True


def _skills_named(resolver: "Resolver", name: str) -> list["Skill"]:
    """The skills of any status that have this plain or qualified name."""
    key = name_key(name)
    return [skill for skill in resolver.skills(all=True) if key in map(name_key, (skill.name, skill.qualified_name))]


def _other_names(resolver: "Resolver", name: str) -> list[str]:
    """The names under which the config may have disabled these skills and no others."""
    meant = _skills_named(resolver, name)
    names = [skill.qualified_name for skill in meant]
    if meant and len(_skills_named(resolver, meant[0].name)) == len(meant):
        names.append(meant[0].name)
    return names


def _remove_entries(resolver: "Resolver", names: list[str]) -> list[Path]:
    """Take the names out of `skills.disabled` in each TOML config, and return the files that had any."""
    from skillhost.config.editing import edit_config

    keys = set(map(name_key, names))
    files = _config_files()
    edited = []
    for path in (files.given, files.user, *files.project):
        if path is None or not path.is_file() or path.suffix.lower() == ".json":
            continue
        with edit_config(path) as document:
            disabled = document.get("skills", {}).get("disabled", [])
            for index in reversed(range(len(disabled))):
                if name_key(disabled[index]) in keys:
                    del disabled[index]
                    edited.append(path)
    resolver.refresh()
    return edited


class _ConfigFiles(NamedTuple):
    """The config files that may disable a skill. They need not exist."""

    given: Path | None
    """The one named with --config."""
    user: Path
    project: list[Path]
    """From the project's root down to the working folder."""


def _config_files() -> _ConfigFiles:
    from skillhost._util.storage import config_folder, project_folders
    from skillhost.config.loading import FILE_NAME

    options = startup_options()
    return _ConfigFiles(
        given=Path(options["config"]) if options["config"] else None,
        user=config_folder(options["app"]) / FILE_NAME,
        project=[folder / FILE_NAME for folder in project_folders()],
    )
