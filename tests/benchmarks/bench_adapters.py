"""What an adapter adds to a step of its framework.

    bench_adapters.py [FRAMEWORK ...]

With no argument, it measures each framework that is installed. A conversation loads a skill that requires another and
has a shared file, reads that file, and calls a tool. With 10,000 skills, its first step also searches for suggestions.

The plain agent has the same system prompt and gets the same results from ordinary tools, so the difference is the
adapter's. The model answers at once: against a real one, the added milliseconds are the figure that matters. Times are
processor time, as a mean over a conversation's steps. "first" is the whole of the adapter's first conversation.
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
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
importlib.import_module("adapters.conftest")  # switches tracing off

from adapters.script import call, load, play  # noqa: E402

from skillhost import Resolver  # noqa: E402
from support.skills import tool_file, write_files, write_skill  # noqa: E402

STEPS = 12
REQUEST = "Check the refund of this order."
SHARED_FILE = "../../RULES.md"


def pydantic_ai(prompt, tools, resolver):
    from adapters import test_pydantic_ai as suite

    capabilities = [suite.SkillsCapability(resolver)] if resolver else []
    agent = suite.Agent(suite.scripted(), instructions=prompt, tools=tools, capabilities=capabilities)
    return lambda: agent.run(REQUEST)


def langchain(prompt, tools, resolver):
    from adapters import test_langchain as suite

    middleware = [suite.SkillhostMiddleware(resolver)] if resolver else []
    agent = suite.create_agent(suite.Scripted(), tools, system_prompt=prompt, middleware=middleware)
    return lambda: agent.ainvoke({"messages": REQUEST})


def openai_agents(prompt, tools, resolver):
    from adapters import test_openai_agents as suite

    settings = {"name": "a", "instructions": prompt, "tools": [suite.function_tool(tool) for tool in tools]}
    agent = suite.SkillsAgent(skills=suite.Skills(resolver), **settings) if resolver else suite.Agent(**settings)
    runner = suite.SkillsRunner if resolver else suite.Runner
    return lambda: runner.run(agent.clone(model=suite.scripted()), REQUEST, max_turns=STEPS)


def google_adk(prompt, tools, resolver):
    from adapters import test_google_adk as suite

    agent = suite.LlmAgent(name="a", model=suite.Scripted(model="gemini"), instruction=lambda _: prompt, tools=tools)
    agent = suite.with_skills(agent, resolver) if resolver else agent
    return lambda: suite.InMemoryRunner(agent).run_debug(REQUEST, quiet=True)


def strands(prompt, tools, resolver):
    from adapters import test_strands as suite

    settings = {
        "system_prompt": prompt,
        "tools": [suite.tool(tool) for tool in tools],
        "plugins": [suite.SkillsPlugin(resolver)] if resolver else [],
    }
    return lambda: suite.Agent(model=suite.Scripted(), callback_handler=None, **settings).invoke_async(REQUEST)


def crewai(prompt, tools, resolver):
    from adapters import test_crewai as suite
    from crewai import Agent
    from crewai.events.event_listener import event_listener

    event_listener.formatter.verbose = False  # a kickoff prints a panel for each call
    settings = {"role": "Assistant", "goal": "Help.", "backstory": prompt, "llm": suite.Scripted(model="gpt")}
    settings["use_better_compaction"] = False  # the plain agent would move its long result to a file
    if resolver:
        agent = suite.SkillsAgent(skillhost=suite.Skills(resolver), **settings)
    else:
        agent = Agent(tools=[suite.tool(tool) for tool in tools], cache=False, **settings)
    return lambda: agent.kickoff_async(REQUEST)


def agent_framework(prompt, tools, resolver):
    from adapters import test_agent_framework as suite

    providers = [suite.InMemoryHistoryProvider(), *([suite.SkillhostProvider(resolver)] if resolver else [])]
    agent = suite.Agent(suite.Scripted(), prompt, tools=tools, context_providers=providers)
    return lambda: agent.run(REQUEST, session=agent.create_session())


FRAMEWORKS = {
    pydantic_ai: "pydantic_ai",
    langchain: "deepagents",
    openai_agents: "agents",
    google_adk: "google.adk",
    strands: "strands",
    crewai: "crewai",
    agent_framework: "agent_framework",
}
"""Each function makes an agent, with the adapter if it gets a resolver. The value is a module that it needs."""


def is_installed(module):
    return all(importlib.util.find_spec(name) for name in (module.partition(".")[0], module))


def write_plugin(root, count):
    write_files(root, {".claude-plugin/plugin.json": '{"name": "shop"}', "RULES.md": "A shared rule.\n" * 200})
    write_skill(
        root / "skills",
        "orders",
        body=f"See {SHARED_FILE}.\n" + "A rule.\n" * 600,
        extra="metadata:\n  openclaw:\n    requires:\n      skills: [billing]\n",
        files={"tools/a.py": tool_file("lookup").replace("lookup()", "lookup(number: int)")},
    )
    write_skill(root / "skills", "billing")
    for number in range(2, count):
        write_skill(
            root / "skills",
            f"skill-{number}",
            f"Handles {'refunds' if number % 50 == 0 else 'parcels'} of kind {number}.",
        )


async def seconds_of_conversation(start):
    replies = [load("orders"), call("load_skill", name="orders", resource=SHARED_FILE)]
    replies += [call("lookup", number=number) for number in range(STEPS - 3)]
    run = start()
    began = time.process_time()
    requests = await play(run, *replies)
    seconds = time.process_time() - began
    _loaded, shared, *looked_up = requests[-1].results
    assert len(requests) == STEPS and "A shared rule." in shared and looked_up == ["done"] * (STEPS - 3)
    return seconds


async def compare(build, root, rounds):
    """In milliseconds: the adapter's first conversation, and a later step without and with the adapter."""
    session = Resolver(root, scopes=()).session()
    loaded = session.call("load_skill", {"name": "orders"}).text
    shared = session.call("load_skill", {"name": "orders", "resource": SHARED_FILE}).text

    def load_skill(name: str, resource: str = ""):
        """Load a skill."""
        return shared if resource else loaded

    def lookup(number: int):
        """Does lookup."""
        return "done"

    agents = build(session.instructions(), [load_skill, lookup], None), build("", [], Resolver(root, scopes=()))
    (_, first), *later = [[await seconds_of_conversation(agent) for agent in agents] for _ in range(rounds + 1)]
    plain, ours = (statistics.median(column) / STEPS for column in zip(*later, strict=True))
    return first * 1000, plain * 1000, ours * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("frameworks", nargs="*", help=", ".join(build.__name__ for build in FRAMEWORKS))
    parser.add_argument("--skills", type=int, nargs="+", default=[20, 10_000])
    parser.add_argument("--rounds", type=int, default=9)
    given = parser.parse_args()
    logging.disable(logging.WARNING)  # ADK warns on each step that a scripted model reports no usage
    warnings.simplefilter("ignore")
    installed = {build.__name__: build for build, module in FRAMEWORKS.items() if is_installed(module)}
    names = given.frameworks or list(installed)
    if not names or not installed.keys() >= set(names):
        parser.error(f"the installed frameworks are: {', '.join(installed) or 'none'}")
    print(f"{'framework':16}{'skills':>8}{'first ms':>10}{'plain ms':>10}{'adapter ms':>12}{'added ms':>10}")
    for count in given.skills:
        with tempfile.TemporaryDirectory() as folder:
            write_plugin(Path(folder), count)
            for name in names:
                first, plain, ours = asyncio.run(compare(installed[name], folder, given.rounds))
                print(f"{name:16}{count:8}{first:10.0f}{plain:10.2f}{ours:12.2f}{ours - plain:10.2f}")


if __name__ == "__main__":
    main()
