"""One measurement in a process of its own: `workloads.py NAME LIBRARY` prints its figures as JSON.

Each workload imports first and starts the clock afterwards.
"""

import json
import os
import re
import resource
import sys
import time


def measure(work):
    started = time.perf_counter()
    skills = work()
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if sys.platform == "linux":  # there, ru_maxrss starts from the parent's
        with open("/proc/self/status") as status:
            peak = 1024 * int(status.read().partition("VmHWM:")[2].split()[0])
    return {"seconds": seconds, "megabytes": peak / 2**20, "skills": len(skills() if callable(skills) else skills)}


def median_seconds(work, times):
    samples = []
    for _ in range(times):
        started = time.perf_counter()
        work()
        samples.append(time.perf_counter() - started)
    return sorted(samples)[times // 2]


def start(library):
    from skillhost import Resolver, Session  # noqa: F401

    def work():
        resolver = Resolver(library)
        assert resolver.session().instructions()
        return resolver.skills

    return measure(work)


def first_request(library):
    from skillhost import Resolver, Session  # noqa: F401

    def work():
        resolver = Resolver(library)
        session = resolver.session()
        request = {"role": "user", "content": resolver.skills()[-1].description}  # the catalog has no room for it
        assert session.instructions()
        assert session.prepare([request]) != [request], "no skill was suggested"
        assert session.tools()
        return resolver.skills

    return measure(work)


def refresh(library):
    from skillhost import Resolver

    def bare():
        for child in os.scandir(library):
            os.stat(child.path + "/SKILL.md")

    resolver = Resolver(library)
    return {"refresh": median_seconds(resolver.refresh, 9), "bare": median_seconds(bare, 9)}


def steps(library):
    from skillhost import Resolver

    resolver = Resolver(library)
    names = [skill.name for skill in resolver.skills() if skill.model_invocable][:15]
    unloaded = iter(names)
    return {
        "session": median_seconds(lambda: resolver.session().instructions(), 201),
        "view": median_seconds(lambda: (resolver.view(include=names[:5]), resolver.view(exclude=names[:5])), 201),
        "view and prompt": median_seconds(lambda: resolver.view(exclude=names[:5]).session().instructions(), 51),
        "load": median_seconds(lambda: resolver.session().call("load_skill", {"name": next(unloaded)}), len(names)),
    }


def search(library):
    from skillhost import Resolver

    with open(os.path.join(library, "../search-queries/queries.jsonl"), encoding="utf-8") as lines:
        queries = iter([json.loads(line)["query"] for line in lines][::20])
    resolver = Resolver(library)
    first = median_seconds(lambda: resolver.search(next(queries)), 1)
    return {"first": first, "later": median_seconds(lambda: resolver.search(next(queries)), 49)}


def strands(library):
    from strands import Skill

    return measure(lambda: Skill.from_directory(library))


def agent_framework(library):
    import asyncio

    from agent_framework import FileSkillsSource, SkillsSourceContext

    return measure(lambda: asyncio.run(FileSkillsSource(library).get_skills(SkillsSourceContext(agent=None))))


def deepagents(library):
    from deepagents.backends import FilesystemBackend
    from deepagents.middleware.skills import _list_skills

    return measure(lambda: _list_skills(FilesystemBackend(root_dir=library, virtual_mode=True), "/"))


def pydantic_ai_skills(library):
    from pydantic_ai import Agent, ModelResponse, TextPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai_skills import SkillsCapability

    # It reads the skills when a run begins, so the work ends at a model that answers with its prompt.
    model = FunctionModel(lambda messages, info: ModelResponse([TextPart(info.instructions)]))

    def work():
        prompt = Agent(model, capabilities=[SkillsCapability(library)]).run_sync("Hello").output
        return set(re.findall(r"skill-\d{6}", prompt))

    return measure(work)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](sys.argv[2])))
