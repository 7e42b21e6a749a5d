"""Pure functions on a history in any format: what is in context, what is in flight, and how to make it valid."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from skillhost.conversation import envelope, wording
from skillhost.conversation.envelope import MARK, Envelope
from skillhost.formats.codec import Codec, Message
from skillhost.tools import Result

_LOST_RESULT = Result(text="[This result was removed by compaction.]")
_SHORT_TURN_ROUNDS = 3


def visible_from(codec: Codec, messages: Sequence[Message]) -> int:
    """The index of the provider's latest compaction, or zero."""
    if type(codec).ends_context is Codec.ends_context:
        return 0
    return next((index for index in range(len(messages) - 1, 0, -1) if codec.ends_context(messages[index])), 0)


def envelopes(texts: Iterable[str], known: Mapping[str, Envelope]) -> list[Envelope]:
    # The search for one character is much the faster, and rules out most texts.
    return [found for text in texts if "<" in text and MARK in text for found in envelope.find(text, known)]


def envelopes_in(codec: Codec, messages: Sequence[Message]) -> list[Envelope]:
    return envelopes(codec.texts(list(messages), []), {})


def awaits_results(codec: Codec, messages: Sequence[Message]) -> bool:
    """Whether the last reply has unanswered calls, so that nothing else may follow yet."""
    start = _last_reply(codec, messages, stop_at_user=True)
    ending = messages[start:]
    return sum(len(codec.calls(m)) for m in ending) > sum(len(codec.results(m)) for m in ending)


def _last_reply(codec: Codec, messages: Sequence[Message], *, stop_at_user: bool = False) -> int:
    """Where the model's last reply begins, or the length if there is none."""
    start = len(messages)
    for index in range(len(messages) - 1, -1, -1):
        role = codec.role(messages[index])
        if role == "assistant":
            start = index
            if not codec.split_replies:
                break
        elif start < len(messages) or (stop_at_user and role == "user"):
            break
    return start


class Parts(NamedTuple):
    system: list[Message]
    earlier: list[Message]
    """Before the user's last request."""
    request: list[Message]
    rounds: list[Message]
    """The older rounds of a long turn."""
    latest: list[Message]


def split(codec: Codec, messages: Sequence[Message]) -> Parts:
    """The turn in flight runs from the user's last request.

    An agent may work for hours on one request. So when that turn is long, or is all there is, only the request and
    the latest round are spared.
    """
    system = list(itertools.takewhile(lambda message: codec.role(message) == "system", messages))
    rest = list(messages[len(system) :])
    finished = is_finished(codec, rest)
    end = next((i + 1 for i in range(len(rest) - 1, -1, -1) if _is_request(codec, rest[i], finished)), 0)
    start = max(end - 1, 0)
    if start and is_note(codec, rest[start]) and _is_request(codec, rest[start - 1], True):
        start -= 1  # the `/name` that the user typed
    earlier, request, turn = rest[:start], rest[start:end], rest[end:]
    replies = sum(role == "assistant" for role, _ in itertools.groupby(map(codec.role, turn)))
    is_short = replies <= _SHORT_TURN_ROUNDS and not all(is_note(codec, message) for message in earlier)
    cut = 0 if is_short or not replies else _last_reply(codec, turn)
    return Parts(system, earlier, request, turn[:cut], turn[cut:])


def is_finished(codec: Codec, messages: Sequence[Message]) -> bool:
    """Whether the model has given its answer, and nothing is asked of it."""
    for index in range(len(messages) - 1, -1, -1):
        if codec.role(messages[index]) != "user" or _is_request(codec, messages[index], False):
            return codec.role(messages[index]) == "assistant" and not awaits_results(codec, messages[: index + 1])
    return False


def unread(codec: Codec, messages: Sequence[Message]) -> list[Message]:
    """What has come since the model last spoke."""
    return list(itertools.takewhile(lambda message: codec.role(message) != "assistant", reversed(messages)))[::-1]


def _is_request(codec: Codec, message: Message, finished: bool) -> bool:
    if codec.role(message) != "user":
        return False
    if not is_note(codec, message):
        return True
    return not finished and any(found.kind == "invocation" for found in envelopes_in(codec, [message]))


def is_note(codec: Codec, message: Message) -> bool:
    """Whether we wrote the whole message."""
    texts = codec.texts(message, [])
    only_ours = len(texts) == 1 and texts[0].startswith(MARK) and not envelope.replace(texts[0], lambda _: "").strip()
    return only_ours and codec.role(message) == "user"


def strip(codec: Codec, messages: Iterable[Message], keep: Callable[[Envelope], bool]) -> list[Message]:
    """Take our envelopes out, but for those to keep. A note of ours that is left with no purpose goes."""

    def substitute(item: Envelope) -> str:
        return item.text if keep(item) else wording.moved(item.name) if item.kind in ("content", "active") else ""

    def rewrite(text: str) -> str:
        rest = envelope.replace(text, substitute)
        return rest if rest.strip() or rest == text else "[…]"  # providers refuse an empty text

    stripped = []
    for message in messages:
        if not any(MARK in text for text in codec.texts(message, [])):
            stripped.append(message)
        elif is_note(codec, message):
            found = envelopes_in(codec, [message])
            kept = [item for item in found if keep(item)]
            if any(item.kind != "notice" for item in kept):
                stripped.append(message if kept == found else note(codec, kept))
        else:
            stripped.append(codec.map_texts(message, rewrite))
    return stripped


def note(codec: Codec, items: Iterable[Envelope]) -> Message:
    return codec.user("\n".join(item.text for item in items))


def repair(codec: Codec, messages: Sequence[Message]) -> list[Message]:
    """Give each call exactly one result, directly after it. A sound stretch stays as it is."""
    runs = [(role, list(run)) for role, run in itertools.groupby(messages, codec.role)]
    repaired: list[Message] = []
    for index, (role, run) in enumerate(runs):
        following = runs[index + 1][1] if index + 1 < len(runs) and runs[index + 1][0] == "tool" else []
        if role == "assistant":
            *others, last = [run] if codec.split_replies else [[message] for message in run]
            for reply in others:
                repaired += [*reply, *_answers(codec, reply, [])]
            repaired += [*last, *_answers(codec, last, following)]
        elif role != "tool":
            repaired += run
        elif not index or runs[index - 1][0] != "assistant":
            repaired += _answers(codec, [], run)
    return repaired


def _answers(codec: Codec, reply: list[Message], following: list[Message]) -> list[Message]:
    calls = [call for message in reply for call in codec.calls(message)]
    results = [result for message in following for result in codec.results(message)]
    blocks, spare = [], list(results)
    for call in calls:
        index = next((i for i, (key, _) in enumerate(spare) if key == codec.call_key(call)), None)
        blocks.append(codec.result(call, _LOST_RESULT) if index is None else spare.pop(index)[1])
    joined = codec.join(blocks)
    carriers = [index for index, message in enumerate(following) if codec.results(message)]
    if not spare and len(results) == len(calls) and carriers == list(range(len(joined))):
        return following
    return [*joined, *filter(None, map(codec.without_results, following))]


@contextlib.contextmanager
def restored_on_error(messages: Sequence[Message]) -> Iterator[None]:
    """Undo what a failing compactor changed in place. It gets the real messages, so that it can return them."""
    saved: dict[int, tuple[Any, Any]] = {}
    pending: list[Any] = list(messages)
    while pending:
        node = pending.pop()
        container = vars(node) if hasattr(node, "model_fields_set") else node
        if isinstance(container, dict | list) and id(container) not in saved:
            saved[id(container)] = container, container.copy()
            pending += container.values() if isinstance(container, dict) else container
    try:
        yield
    except BaseException:
        for container, content in saved.values():
            container.clear()
            container.update(content) if isinstance(container, dict) else container.extend(content)
        raise
