"""Pairing calls with their results again, after a compactor has removed or moved some of them."""

from collections.abc import Callable, Iterator, Sequence

from skillhost.formats.codec import Codec, Message, ResultBlock
from skillhost.history.steps import Step, steps_backward
from skillhost.tools import Result, ToolCall

_Fits = Callable[[ResultBlock, Message, ToolCall], bool]
_LOST = Result(text="[This result was removed by compaction.]")


def repair(codec: Codec, messages: Sequence[Message], before: Sequence[Message] = ()) -> list[Message]:
    """Give each call exactly one result, directly after its reply. A step that is already valid is left as it is.

    Call ids may be missing or reused. So a result that was in `before` is given only to the reply that it answered
    there.
    """
    reply_of: dict[int, int] = {}  # by the identity of a message or a result, where its step started in `before`
    for step in steps_backward(codec, before):
        calls = step.calls(codec)
        answered = [result.block for result in step.results(codec) if any(map(result.answers, calls))]
        reply_of |= dict.fromkeys(map(id, [*step.messages, *answered]), step.start)

    def fits(result: ResultBlock, message: Message, call: ToolCall) -> bool:
        origins = {reply_of.get(id(result.block)), reply_of.get(id(message))} - {None}
        return result.answers(call) and len(origins) < 2

    strays: dict[str, list[ResultBlock]] = {}
    repaired_backward = []
    follow_ups = _follow_ups(codec, messages)
    for run in steps_backward(codec, messages):
        for step in _replies_backward(codec, run, reply_of):
            repaired_backward.append([*step.messages, *_answers(codec, step, strays, fits, follow_ups)])
    return [message for step in reversed(repaired_backward) for message in step]


def _follow_ups(codec: Codec, messages: Sequence[Message]) -> set[int]:
    """The `id()` of each further result for a call whose first result was interim. These may come anywhere after it."""
    called: set[str | None] = set()
    left_open: set[str | None] = set()
    follow_ups = set()
    for message in messages:
        called.update(call.id for call in codec.calls(message))
        for result in codec.results(message):
            if result.id in left_open:
                follow_ups.add(id(result.block))
            if result.is_interim and result.id in called:
                left_open.add(result.id)
            else:
                left_open.discard(result.id)
    return follow_ups


def _replies_backward(codec: Codec, step: Step, reply_of: dict[int, int]) -> Iterator[Step]:
    """Split a step into its original replies, last first.

    Replies run together when the results between them are removed, and some models accept only one call in a reply.
    """
    for index in reversed(range(1, len(step.messages))):
        earlier, later = step.messages[index - 1 : index + 1]
        origins = {reply_of.get(id(earlier)), reply_of.get(id(later))} - {None}
        if len(origins) == 2 and any(call.id for call in codec.calls(earlier)):
            yield step._replace(messages=step.messages[index:])
            step = step._replace(messages=step.messages[:index], answers=())
    yield step


def _answers(
    codec: Codec, step: Step, strays: dict[str, list[ResultBlock]], fits: _Fits, follow_ups: set[int]
) -> Sequence[Message]:
    """The messages that should follow a step's reply, with one result for each of its calls.

    A result that answers none of these calls is put in `strays`, since its call may be in an earlier step.
    """
    later_results = [result.block for result in step.results(codec) if id(result.block) in follow_ups]
    results = [result for result in step.results(codec) if id(result.block) not in follow_ups]
    unclaimed = list(results)
    calls = [(message, call) for message in step.messages for call in codec.calls(message)]
    # From the last call, since results without ids are likeliest to belong to the calls nearest to them.
    owned = [_take(unclaimed, message, call, fits) for message, call in reversed(calls)]
    owned.reverse()
    for stray in unclaimed:
        if stray.id:
            strays.setdefault(stray.id, []).append(stray)
    blocks = []
    for (message, call), own in zip(calls, owned, strict=True):
        result = own or _take(strays.get(call.id or "", []), message, call, fits)
        blocks.append(result.block if result else codec.result(call, _LOST))
    joined = codec.join(blocks + later_results)
    carriers = [index for index, message in enumerate(step.answers) if codec.results(message)]
    # Without ids, a provider pairs by order.
    in_order = all(result.id for result in results) or results == owned
    results_come_first = carriers == list(range(len(joined)))
    if not unclaimed and all(owned) and in_order and results_come_first:
        return step.answers
    return [*joined, *filter(None, map(codec.without_results, step.answers))]


def _take(results: list[ResultBlock], message: Message, call: ToolCall, fits: _Fits) -> ResultBlock | None:
    """Remove and return the last of the results that fits the call."""
    for index in reversed(range(len(results))):
        if fits(results[index], message, call):
            return results.pop(index)
    return None
