"""What a session's operations cost in processor time: a new session, a load, a tool call, and saving and resuming.

A tool call is compared with a bare pydantic-validated call of the same function.
"""

import asyncio
import json
import os
import statistics
import tempfile
import time
import timeit
from pathlib import Path

import pydantic
from data import renamed_library, unpack
from memory import peak_bytes

from skillhost import Resolver, Skill

NO_SERVERS = {"plugins": {"mcp": {"plugin_servers": False}}}  # the public skills name servers on the internet
TOOLS = """
from skillhost import ToolContext, tool

@tool
def quote(order_id: str, amount: float, tags: list[str]) -> dict:
    return {"order": order_id, "amount": amount, "tags": len(tags)}

@tool
def with_context(order_id: str, amount: float, tags: list[str], context: ToolContext) -> dict:
    return quote.handler(order_id, amount, tags)

@tool
async def awaited(order_id: str, amount: float, tags: list[str]) -> dict:
    return quote.handler(order_id, amount, tags)
"""
SHOP = Skill.from_text("---\nname: shop\ndescription: Quotes.\n---\n", {"tools/shop.py": TOOLS})


@pydantic.validate_call
def bare(order_id: str, amount: float, tags: list[str]) -> dict:
    return {"order": order_id, "amount": amount, "tags": len(tags)}


def seconds(function, number=20):
    return min(timeit.repeat(function, timer=time.process_time, number=number, repeat=5)) / number


def awaited_seconds(function, number=200):
    async def repeat():
        for _ in range(number):
            await function()

    return seconds(lambda: asyncio.run(repeat()), number=1) / number


def load(resolver, name):
    result = resolver.session().call("load_skill", {"name": name})
    assert result.pinned, result.text


def print_table(heading, columns, cell):
    """`columns` maps each column's title to its values by row."""
    print(f"\n| {heading} | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        cells = [cell(column[row]) if row in column else "" for column in columns.values()]
        print(f"| {row} | {' | '.join(cells)} |")


def tool_calls(tags):
    resolver = Resolver(SHOP, scopes=())
    arguments = {"order_id": "A-1", "amount": 4.5, "tags": ["tag"] * tags}
    native = resolver.session(preload=["shop"])
    dispatch = resolver.session(preload=["shop"], expose="dispatch")
    approving = resolver.session(preload=["shop"], approve=lambda skill, tool, values: True)
    text = json.dumps(arguments)
    request = {"skill": "shop", "tool": "quote", "arguments": arguments}
    calls = {
        "`call`": lambda: native.call("quote", arguments),
        "`call`, JSON text": lambda: native.call("quote", text),
        "`call`, `ToolContext`": lambda: native.call("with_context", arguments),
        "`call`, dispatch": lambda: dispatch.call("call_skill_tool", request),
        "`call`, `approve`": lambda: approving.call("quote", arguments),
        "`call`, async tool": lambda: native.call("awaited", arguments),
    }
    assert all(call().value == bare(**arguments) for call in calls.values())
    return {
        "A bare pydantic call": seconds(lambda: bare(**arguments), 200),
        **{label: seconds(call, 200) for label, call in calls.items()},
        "`acall`, async tool": awaited_seconds(lambda: native.acall("awaited", arguments)),
        "`acall`, sync tool": awaited_seconds(lambda: native.acall("quote", arguments)),
    }


def session_steps(*sources):
    resolver = Resolver(*sources, SHOP, scopes=(), config=NO_SERVERS)
    skills = [skill for skill in resolver.skills() if skill.model_invocable and skill.name != "shop"]
    sample = skills[:: max(1, len(skills) // 100)]
    load(resolver, "shop")  # it imports what every load needs
    first_loads = {
        skill: timeit.timeit(lambda skill=skill: load(resolver, skill.lookup_name), timer=time.process_time, number=1)
        for skill in sample
    }
    session = resolver.session()
    for name in ["shop", *(skill.lookup_name for skill in sample[:9])]:
        session.call("load_skill", {"name": name})
    state = json.dumps(session.state())
    arguments = {"order_id": "A-1", "amount": 4.5, "tags": []}
    times = {
        "A new session and its prompt": seconds(lambda: resolver.session().instructions()),
        "A skill's first load, median": statistics.median(first_loads.values()),
        "A skill's first load, slowest": max(first_loads.values()),
        "A later load, median": statistics.median(
            seconds(lambda skill=skill: load(resolver, skill.lookup_name), 2) for skill in sample
        ),
        "A tool call": seconds(lambda: session.call("quote", arguments), 200),
        "`state`, ten skills loaded": seconds(session.state),
        "A resume, ten skills loaded": seconds(lambda: resolver.session(state=state), 5),
    }
    if with_shared := [taken for skill, taken in first_loads.items() if skill.shared_files()]:
        times["A first load with shared files, median"] = statistics.median(with_shared)
    return times


def required_skills(count):
    """The time and memory for loading a skill that requires `count` others, and for resuming that session."""
    parts = [
        Skill.from_text(f"---\nname: part-{n}\ndescription: A part.\n---\n{'Do it. ' * 500}") for n in range(count)
    ]
    metadata = json.dumps({"openclaw": {"requires": {"skills": [part.name for part in parts]}}})
    whole = Skill.from_text(f"---\nname: whole\ndescription: All parts.\nmetadata: {metadata}\n---\nUse them.")
    resolver = Resolver(whole, *parts, scopes=())
    session = resolver.session()
    session.call("load_skill", {"name": "whole"})
    assert len(session.active) == count + 1
    state = session.state()
    return {
        "A load": f"{seconds(lambda: load(resolver, 'whole'), 5) * 1e3:.2f} ms",
        "Its peak memory": f"{peak_bytes(lambda: load(resolver, 'whole')) / 1e3:.0f} kB",
        "A resume": f"{seconds(lambda: resolver.session(state=state), 5) * 1e3:.2f} ms",
    }


def main(folder):
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        os.environ[name] = str(folder / name)
    calls = {f"A list of {tags:,}": tool_calls(tags) for tags in (2, 2_000)}
    print_table("A tool call", calls, lambda taken: f"{taken * 1e6:.1f} µs")

    corpus = unpack("skills-corpus", folder)
    libraries = {f"{count:,} skills": [renamed_library(corpus, count, folder / str(count))] for count in (20, 10_000)}
    libraries["The collections"] = sorted(filter(Path.is_dir, unpack("collections", folder).iterdir()))
    steps = {title: session_steps(*sources) for title, sources in libraries.items()}
    print_table("A session", steps, lambda taken: f"{taken * 1e3:.2f} ms")

    print_table("Required skills", {str(count): required_skills(count) for count in (5, 50)}, str)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
