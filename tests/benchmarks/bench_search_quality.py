"""How often search puts the publisher's own skill first, and in the top five, among all the public skills."""

import collections
import json
import os
import tempfile
from pathlib import Path

from data import unpack

from skillhost import Resolver


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        corpus, labelled = unpack("skills-corpus", Path(scratch)), unpack("search-queries", Path(scratch))
        # The later source shadows the corpus's copies of the same name.
        resolver = Resolver(corpus, labelled / "skills", scopes=())
        hits = collections.defaultdict(list)
        for line in (labelled / "queries.jsonl").read_text(encoding="utf-8").splitlines():
            request = json.loads(line)
            right = [
                skill.path.is_relative_to(labelled.resolve()) and skill.path.name in request["gold"]
                for skill in resolver.search(request["query"])
            ]
            for group in (request["set"], "all"):
                hits[group].append((any(right[:1]), any(right)))
        print(f"{len(resolver.skills()):,} skills")
    for group, results in sorted(hits.items()):
        first, top_five = (sum(column) / len(results) for column in zip(*results, strict=True))
        print(f"{group:10} {len(results):5} requests  first {first:.1%}  top five {top_five:.1%}")


if __name__ == "__main__":
    main()
