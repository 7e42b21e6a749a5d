"""What an adapter adds to a step of its framework, for each framework that is installed.

    python tests/benchmarks/bench_adapters.py

The plain agent has the same system prompt and gets the same results from ordinary tools, so the difference is the
adapter's. The model answers at once: against a real one, the added milliseconds are the figure that matters.
"""

import argparse
import asyncio
import importlib
import importlib.util
import logging
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
importlib.import_module("adapters.conftest")  # switches tracing off

from adapters.script import call, load, play  # noqa: E402

from skillhost import Resolver  # noqa: E402
from support.skills import tool_file, write_skill  # noqa: E402

STEPS = 12


def pydantic_ai(prompt, tools, resolver):
    from adapters import test_pydantic_ai as suite

    capabilities = [suite.SkillsCapability(resolver)] if resolver else []
    agent = suite.Agent(suite.scripted(), instructions=prompt, tools=tools, capabilities=capabilities)
    return lambda: agent.run("Go")


def langchain(prompt, tools, resolver):
    from adapters import test_langchain as suite

    middleware = [suite.SkillhostMiddleware(resolver)] if resolver else []
    agent = suite.create_agent(suite.Scripted(), tools, system_prompt=prompt, middleware=middleware)
    return lambda: agent.ainvoke({"messages": "Go"})


def openai_agents(prompt, tools, resolver):
    from adapters import test_openai_agents as suite
    from agents import Agent

    settings = {"name": "a", "instructions": prompt, "tools": [suite.function_tool(tool) for tool in tools]}
    agent = suite.SkillsAgent(skills=suite.Skills(resolver), **settings) if resolver else Agent(**settings)
    return lambda: suite.Runner.run(agent.clone(model=suite.scripted()), "Go", max_turns=STEPS)


def google_adk(prompt, tools, resolver):
    from adapters import test_google_adk as suite

    agent = suite.LlmAgent(name="a", model=suite.Scripted(model="gemini"), instruction=prompt or "", tools=tools)
    agent = suite.with_skills(agent, resolver) if resolver else agent
    return lambda: suite.InMemoryRunner(agent).run_debug("Go", quiet=True)


def strands(prompt, tools, resolver):
    from adapters import test_strands as suite

    settings = {
        "system_prompt": prompt,
        "tools": [suite.tool(tool) for tool in tools],
        "plugins": [suite.SkillsPlugin(resolver)] if resolver else [],
    }
    return lambda: suite.Agent(model=suite.Scripted(), callback_handler=None, **settings).invoke_async("Go")


FRAMEWORKS = {
    "pydantic_ai": pydantic_ai,
    "deepagents": langchain,
    "agents": openai_agents,
    "google.adk": google_adk,
    "strands": strands,
}


def is_installed(module):
    return all(importlib.util.find_spec(name) for name in (module.partition(".")[0], module))


async def seconds_per_step(start):
    run = start()
    began = time.perf_counter()
    requests = await play(run, load("skill-0"), *(call("lookup") for _ in range(STEPS - 2)))
    seconds = time.perf_counter() - began
    assert len(requests) == STEPS and requests[-1].results[1:] == ["done"] * (STEPS - 2)
    return seconds / STEPS


async def compare(build, resolver, rounds):
    session = resolver.session()
    text = session.call("load_skill", {"name": "skill-0"}).text

    def load_skill(name: str):
        """Load a skill."""
        return text

    def lookup():
        """Does lookup."""
        return "done"

    agents = build(session.instructions(), [load_skill, lookup], None), build(None, [], resolver)
    samples = [[await seconds_per_step(agent) for agent in agents] for _ in range(rounds + 1)]
    return [statistics.median(column) * 1000 for column in zip(*samples[1:], strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skills", type=int, nargs="+", default=[20, 10_000])
    parser.add_argument("--rounds", type=int, default=15)
    given = parser.parse_args()
    logging.disable(logging.WARNING)  # ADK warns on each step that a scripted model reports no usage
    builders = [build for module, build in FRAMEWORKS.items() if is_installed(module)]
    if not builders:
        parser.error("no framework is installed")
    print(f"{'framework':14}{'skills':>8}{'plain ms':>10}{'adapter ms':>12}{'added ms':>10}{'ratio':>7}")
    for count in given.skills:
        with tempfile.TemporaryDirectory() as root:
            write_skill(root, "skill-0", body="A rule.\n" * 600, files={"tools/a.py": tool_file("lookup")})
            for number in range(1, count):
                write_skill(root, f"skill-{number}")
            resolver = Resolver(root, scopes=())
            for build in builders:
                plain, ours = asyncio.run(compare(build, resolver, given.rounds))
                print(f"{build.__name__:14}{count:8}{plain:10.2f}{ours:12.2f}{ours - plain:10.2f}{ours / plain:7.2f}")


if __name__ == "__main__":
    main()
