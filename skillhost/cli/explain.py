"""Commands that say what became of a skill or a plugin."""

import re
from typing import TYPE_CHECKING, Any

import click

from skillhost.cli.options import json_option, pass_resolver, skill_argument
from skillhost.cli.output import count, echo_json, say, table
from skillhost.cli.progress_line import progress

if TYPE_CHECKING:
    from skillhost.hooks.plugin import Plugin
    from skillhost.resolver import Resolver


@click.command()
@skill_argument()
@json_option
@pass_resolver
def why(resolver: "Resolver", name: str, as_json: bool) -> None:
    """Explain why a skill is enabled, hidden or missing."""
    with progress("Looking for problems"):
        reasons = resolver.why(name)
    if as_json:
        echo_json({"name": name, "reasons": reasons})
    else:
        for reason in reasons:
            say(reason)
    if not reasons.found:
        raise click.exceptions.Exit(1)


@click.command()
@json_option
@pass_resolver
def plugins(resolver: "Resolver", as_json: bool) -> None:
    """List plugins and packs, and what each provides or why it failed."""
    records = [_record(plugin) for plugin in resolver.plugins]
    if as_json:
        return echo_json(records)
    rows = [
        (
            record["name"],
            " ".join(filter(None, [record["distribution"], record["version"]])),
            record["status"],
            f"{record['seconds'] * 1000:.1f} ms",
            record["failure"] or _summary(record),
        )
        for record in records
    ]
    table(("PLUGIN", "DISTRIBUTION", "STATUS", "LOAD", "GIVES"), rows)
    for record in records:
        if record["failure"]:
            say(f"error: {record['failure']}", err=True)
    return None


def _summary(record: dict[str, Any]) -> str:
    """What a plugin provides, such as "source opener pkg; 4 sources". Sources have long names, so they are counted."""
    by_kind: dict[str, list[str]] = {}
    for item in record["contributions"]:
        by_kind.setdefault(re.sub("(?<=.)(?=[A-Z])", " ", item["kind"]).lower(), []).append(item["name"])
    parts = [
        count(len(names), kind) if kind == "source" and len(names) > 1 else f"{kind} {', '.join(names)}"
        for kind, names in by_kind.items()
    ]
    return "skills" if record["kind"] == "pack" else "; ".join(parts)


def _record(plugin: "Plugin") -> dict[str, Any]:
    given = [{"kind": type(item).__name__, "name": item.name} for item in plugin.contributions]
    fields = ("name", "kind", "distribution", "version", "status", "seconds", "failure")
    return {field: getattr(plugin, field) for field in fields} | {"contributions": given}
