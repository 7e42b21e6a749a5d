"""Enabling and disabling skills in config."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from skillhost._util.text import name_key
from skillhost.cli.options import chosen, pass_resolver, skill_argument
from skillhost.cli.output import say

if TYPE_CHECKING:
    from skillhost.resolver import Resolver


@click.command()
@skill_argument("names", nargs=-1, required=True)
@click.option("--project", is_flag=True, help="Write to the project's skillhost.toml in place of your own.")
@pass_resolver
def disable(resolver: "Resolver", names: tuple[str, ...], project: bool) -> None:
    """Hide skills from every agent that reads your config."""
    from skillhost.config.editing import edit_config

    known = {name_key(skill.name) for skill in resolver.skills(all=True)}
    names = tuple(name if name_key(name) in known else resolver.get(name).name for name in names)
    given, user, projects = _files()
    path = projects[0] if project else given or user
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
    """Undo disable, in your config and the project's."""
    from skillhost.config.editing import edit_config

    given, user, projects = _files()
    files = [path for path in (given, user, *projects) if path and path.is_file() and path.suffix.lower() != ".json"]
    for name in names:
        edited = []
        for path in files:
            with edit_config(path) as document:
                disabled = document.get("skills", {}).get("disabled", [])
                for index in reversed([i for i, entry in enumerate(disabled) if name_key(entry) == name_key(name)]):
                    del disabled[index]
                    edited.append(str(path))
        resolver.refresh()
        if any(skill.name == name and skill.status == "disabled" for skill in resolver.skills(all=True)):
            raise click.ClickException(f"{resolver.why(name)[0]}. Only TOML config is edited.")
        say(f"Enabled {name} in {', '.join(edited)}" if edited else f"{resolver.get(name).name} is already enabled")


def _files() -> tuple[Path | None, Path, list[Path]]:
    """The config named with --config, the user's, and the project's from its root down."""
    from skillhost._util.storage import config_folder, project_folders
    from skillhost.config.loading import FILE_NAME

    given = chosen("config")
    user = config_folder(*chosen("app")[-1:]) / FILE_NAME
    return Path(given[-1]) if given else None, user, [folder / FILE_NAME for folder in project_folders()]
