"""Remembering what renderers returned, for conversations that come back without their state.

Such a conversation is rebuilt from its messages, which repeats its loads. A renderer may be slow, have effects, or give
another text each time, so a repeated load takes the first one's text from here.
"""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from skillhost.adapters.kit.latest import LatestItems
from skillhost.errors import SkillhostError
from skillhost.resolver import Resolver
from skillhost.tools import Result, ToolCall


class _Load(NamedTuple):
    """One call that loaded skills. Both mappings are by the skill's name."""

    result_text: str
    rendered: Mapping[str, str]
    body_hashes: Mapping[str, int]


class RecentRenderings:
    """The rendered texts of this process's latest loads."""

    def __init__(self) -> None:
        self._loads: LatestItems[_Load] = LatestItems()

    def add(self, call_id: str | None, result: Result, resolver: Resolver) -> None:
        if call_id and result.rendered:
            self._loads.put(call_id, _Load(result.text, result.rendered, _body_hashes(result.rendered, resolver)))

    def find(self, calls: Iterable[ToolCall], texts: Sequence[str], resolver: Resolver) -> dict[str, str]:
        """The rendered text of each skill that these calls loaded, unless the skill has been edited since."""
        rendered: dict[str, str] = {}
        for call in calls:
            load = self._loads.get(call.id)
            # Another conversation may have a call with the same id, but it will not have the result as well.
            is_this_call = load is not None and any(load.result_text in text for text in texts)
            if load and is_this_call and load.body_hashes == _body_hashes(load.rendered, resolver):
                rendered.update(load.rendered)
        return rendered


def _body_hashes(names: Iterable[str], resolver: Resolver) -> dict[str, int]:
    hashes = {}
    for name in names:
        with contextlib.suppress(SkillhostError):
            hashes[name] = hash(resolver.get(name).body)
    return hashes
