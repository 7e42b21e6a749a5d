"""What a tool call costs, against a bare pydantic-validated call of the same function.

The goal for `call` is under 3 times the bare call plus 20 µs; the exit status says whether a sync tool meets it.
"""

import asyncio
import json
import sys
import time
import timeit

import pydantic

from skillhost import Resolver, Skill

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


@pydantic.validate_call
def bare(order_id: str, amount: float, tags: list[str]) -> dict:
    return {"order": order_id, "amount": amount, "tags": len(tags)}


def microseconds(function, number=200):
    return min(timeit.repeat(function, number=number, repeat=15)) / number * 1e6


async def amicroseconds(function, number=200):
    times = []
    for _ in range(5):
        started = time.perf_counter()
        for _ in range(number):
            await function()
        times.append(time.perf_counter() - started)
    return min(times) / number * 1e6


def measure(resolver, arguments):
    native = resolver.session(preload=["shop"])
    dispatch = resolver.session(preload=["shop"], expose="dispatch")
    approving = resolver.session(preload=["shop"], approve=lambda skill, tool, values: True)
    text, request = json.dumps(arguments), {"skill": "shop", "tool": "quote", "arguments": arguments}
    calls = {
        "call": lambda: native.call("quote", arguments),
        "call, JSON text": lambda: native.call("quote", text),
        "call, ToolContext": lambda: native.call("with_context", arguments),
        "call, dispatch": lambda: dispatch.call("call_skill_tool", request),
        "call, approve": lambda: approving.call("quote", arguments),
        "call, async tool": lambda: native.call("awaited", arguments),
    }
    assert all(call().value == bare(**arguments) for call in calls.values())
    times = {label: microseconds(call) for label, call in calls.items()}
    times["acall, async tool"] = asyncio.run(amicroseconds(lambda: native.acall("awaited", arguments)))
    times["acall, sync tool"] = asyncio.run(amicroseconds(lambda: native.acall("quote", arguments)))
    return microseconds(lambda: bare(**arguments)), times


def main():
    skill = Skill.from_text("---\nname: shop\ndescription: Quotes.\n---\n", {"tools/shop.py": TOOLS})
    resolver, met = Resolver(skill, scopes=()), True
    for tags in (2, 2000):
        baseline, times = measure(resolver, {"order_id": "A-1", "amount": 4.5, "tags": ["tag"] * tags})
        goal = 3 * baseline + 20
        print(f"\n{tags} tags: the bare call takes {baseline:.1f} µs, so the goal is {goal:.1f} µs")
        for label, taken in times.items():
            print(f"  {label:<20}{taken:8.1f} µs {taken / baseline:7.1f} x bare {taken / goal:6.2f} x goal")
        met = met and times["call"] < goal
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
