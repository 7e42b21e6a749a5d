"""How often search and suggestions name the right skill, and how often "no skill fits" is the wrong answer.

Each request was written by the publisher of a skill, for that skill. The weights in the ranking were tuned on NVIDIA's.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from data import renamed_library, unpack

from skillhost import Resolver

LARGE = 5_000
OFF_TOPIC = Path(__file__).with_name("off_topic.txt")


def share(items: Iterable[dict], test: Callable[[dict], bool]) -> str:
    results = list(map(test, items))
    return f"{sum(results) / len(results):6.1%}"


def ranking(resolver: Resolver, requests: list[dict]) -> str:
    ranked = [request | {"found": [skill.name for skill in resolver.search(request["query"])]} for request in requests]
    first = share(ranked, lambda request: any(name in request["gold"] for name in request["found"][:1]))
    top_five = share(ranked, lambda request: any(name in request["gold"] for name in request["found"]))
    return f"first {first}  top five {top_five}"


def suggestions(resolver: Resolver, requests: list[dict], off_topic: list[dict]) -> str:
    """The session has no catalog, so that the figure does not depend on which skills happen to be listed."""
    session = resolver.session(catalog_chars=0)

    def note_for(request: dict) -> str:
        [message] = session.prepare([{"role": "user", "content": request["query"]}])
        return message["content"].removeprefix(request["query"])

    noted = [request | {"note": note_for(request)} for request in requests]
    suggested = share(noted, lambda request: any(f"\n- {name}: " in request["note"] for name in request["gold"]))
    size = sum(len(request["note"]) for request in noted) / len(noted)
    needless = share(off_topic, lambda request: bool(note_for(request)))
    return f"suggested {suggested}  {size:.0f} characters  a note when off topic {needless}"


def no_match(resolver: Resolver, own: list[dict], others: list[dict], off_topic: list[dict]) -> str:
    """Both mistakes: no skill fits one of the publisher's own requests, or one fits a request that is not theirs."""

    def fits(request: dict) -> bool:
        return any(match.fits for match in resolver.rank(request["query"]))

    refused = share(own, lambda request: not fits(request))
    return f"own refused {refused}  others' accepted {share(others, fits)}  off topic accepted {share(off_topic, fits)}"


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
        corpus = unpack("skills-corpus", scratch)
        labelled = unpack("search-queries", scratch)
        requests = list(map(json.loads, (labelled / "queries.jsonl").read_text(encoding="utf-8").splitlines()))
        off_topic = [{"query": line} for line in OFF_TOPIC.read_text(encoding="utf-8").splitlines()]
        publishers = sorted({request["set"] for request in requests})
        by_publisher = {name: [request for request in requests if request["set"] == name] for name in publishers}

        # The later source shadows the corpus's copies of the same name.
        everything = Resolver(corpus, labelled / "skills", scopes=())
        print(f"Among {len(everything.skills()):,} skills")
        for name, group in {"all": requests, **by_publisher}.items():
            print(f"  {name:10} {len(group):5} requests  {ranking(everything, group)}")
        print(f"  {suggestions(everything, requests, off_topic)}")

        # One folder, since each index weighs a skill's length against its own other skills.
        folder = renamed_library(corpus, LARGE, scratch / "large")
        shutil.copytree(labelled / "skills", folder, dirs_exist_ok=True)
        large = Resolver(folder, scopes=())
        print(f"Among {len(large.skills()):,} skills in one folder, the corpus's repeated under new names")
        print(f"  {ranking(large, requests)}\n  {suggestions(large, requests, off_topic)}")

        print("Among one publisher's skills")
        for name, own in by_publisher.items():
            resolver = Resolver(
                *sorted({labelled / "skills" / gold for item in own for gold in item["gold"]}), scopes=()
            )
            others = [request for request in requests if request["set"] != name]
            print(f"  {name:10} {ranking(resolver, own)}  {no_match(resolver, own, others, off_topic)}")


if __name__ == "__main__":
    main()
