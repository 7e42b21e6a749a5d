"""Dividing a history of any format into steps, and finding the turn that is in progress."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from skillhost.formats.codec import Codec, Message, ResultBlock, Role
from skillhost.history import notes
from skillhost.tools import ToolCall

_SHORT_TURN_ROUNDS = 3
_FEW_MESSAGES = 3


class Step(NamedTuple):
    """One message of the user or the system, or one reply of the model with the results that follow it."""

    role: Role
    """The role of `messages`. It is "tool" for results that follow no reply."""
    messages: Sequence[Message]
    """The message or the reply itself. In some formats a reply spans several."""
    answers: Sequence[Message]
    """The messages that carry the results of the reply's calls."""
    start: int
    """The index in the history of its first message."""

    def calls(self, codec: Codec) -> list[ToolCall]:
        return [call for message in self.messages for call in codec.calls(message)]

    def results(self, codec: Codec) -> list[ResultBlock]:
        return [result for message in self.answers for result in codec.results(message)]


def steps_backward(codec: Codec, messages: Sequence[Message]) -> Iterator[Step]:
    """The steps from the last to the first, so that a question about the end of a long history is cheap."""

    def role_before(index: int) -> Role | None:
        return codec.role(messages[index - 1]) if index else None

    start = len(messages)
    while end := start:
        while role_before(start) == "tool":
            start -= 1
        middle = start
        role = role_before(start)
        if role == "assistant":
            start -= 1
            while codec.split_replies and role_before(start) == "assistant":
                start -= 1
        elif role and middle == end:
            start -= 1
        else:
            role = "tool"
        yield Step(role, messages[start:middle], messages[middle:end], start)


def open_reply_start(codec: Codec, messages: Sequence[Message]) -> int | None:
    """The index at which the last reply starts, if it still awaits results, so that nothing else may follow it yet."""
    last = next(steps_backward(codec, messages), None)
    if last is None or last.role != "assistant":
        return None
    unanswered = len(last.calls(codec)) > len(last.results(codec))
    return last.start if unanswered or codec.is_paused(messages[-1]) else None


def unread(codec: Codec, messages: Sequence[Message]) -> Sequence[Message]:
    """The messages after the model's last reply."""
    start = len(messages)
    while start and codec.role(messages[start - 1]) != "assistant":
        start -= 1
    return messages[start:]


def is_finished(codec: Codec, messages: Sequence[Message]) -> bool:
    """Whether the history ends with the model's final answer, so that no request is in progress."""
    last = next((step for step in steps_backward(codec, messages) if step.role != "system"), None)
    if last is None or last.role != "assistant" or last.answers or open_reply_start(codec, messages) is not None:
        return False
    return codec.last_compaction(last.messages[-1:]) is None or len(codec.blocks(last.messages[-1])) > 1


class Parts(NamedTuple):
    """A history cut for compaction, in order. The compactor gets `earlier` and `rounds`, and the rest is spared.

    Our reminders are in no part, since they are written afresh.
    """

    system: list[Message]
    """The leading system messages."""
    earlier: list[Message]
    """The turns before the user's last request."""
    request: list[Message]
    rounds: list[Message]
    """The older replies to that request, with their results."""
    latest: list[Message]
    """The replies that are spared, with their results."""


def split(codec: Codec, messages: list[Message]) -> Parts:
    """Divide a history for compaction. The user's last request and the replies to it are normally spared.

    But an agent may work for hours on one request. So if that turn is long, is finished, or is the only one, then only
    the request and the latest round are spared. A *round* is one reply with the results of its calls.
    """
    first = next((index for index, message in enumerate(messages) if codec.role(message) != "system"), len(messages))
    rest = [message for message in messages[first:] if not notes.is_reminder(codec, message)]
    request = _find_request(codec, rest)
    earlier = rest[: request.start]
    turn = rest[request.stop :]
    replies = [step for step in steps_backward(codec, turn) if step.role == "assistant"]
    spare_all = bool(earlier) and len(replies) <= _SHORT_TURN_ROUNDS and not is_finished(codec, turn)
    cut = replies[0].start if replies and not spare_all else 0
    return Parts(system=messages[:first], earlier=earlier, request=rest[request], rounds=turn[:cut], latest=turn[cut:])


def _find_request(codec: Codec, messages: list[Message]) -> slice:
    """The span of the user's last message, with any `/name` notes beside it, and a few more user messages if unread."""
    end = next((step.start + 1 for step in steps_backward(codec, messages) if step.role == "user"), 0)
    unread_run = unread(codec, messages)
    is_short = len(unread_run) <= _FEW_MESSAGES and len(unread_run) < len(messages)
    if is_short and {codec.role(message) for message in unread_run} == {"user"}:
        return slice(end - len(unread_run), end)  # "Here is the file", "Summarise it"
    start = end
    typed_messages = 0
    while start and codec.role(messages[start - 1]) == "user":
        typed_messages += not notes.is_note(codec, messages[start - 1])
        if typed_messages > 1:
            break
        start -= 1
    return slice(start, end)
