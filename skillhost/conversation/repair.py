"""Pairing calls and results again after a compactor has been at them."""

from collections.abc import Sequence

from skillhost.conversation import history
from skillhost.conversation.history import Step
from skillhost.formats.codec import Codec, Message, ResultBlock
from skillhost.tools import Result, ToolCall

_LOST = Result(text="[This result was removed by compaction.]")


def repair(codec: Codec, messages: Sequence[Message]) -> list[Message]:
    """Give each call exactly one result, directly after its reply. A sound step stays as it is."""
    strays: dict[str, ResultBlock] = {}
    steps = [[*step.said, *_answers(codec, step, strays)] for step in history.steps_backward(codec, messages)]
    return [message for step in reversed(steps) for message in step]


def _answers(codec: Codec, step: Step, strays: dict[str, ResultBlock]) -> Sequence[Message]:
    """`strays` gathers the results that follow no call of theirs, in case the call stands further back."""
    results = step.results(codec)
    spare = list(results)
    # From the last call, since results without ids are likeliest to belong to the calls nearest to them.
    paired = [(call, _take(spare, call)) for call in reversed(step.calls(codec))][::-1]
    strays.update({result.id: result for result in spare if result.id})
    blocks = []
    for call, own in paired:
        result = own or strays.pop(call.id or "", None)
        blocks.append(result.block if result else codec.result(call, _LOST))
    joined = codec.join(blocks)
    carriers = [index for index, message in enumerate(step.answers) if codec.results(message)]
    # Without ids, a provider pairs by order.
    in_order = all(result.id for result in results) or results == [own for _, own in paired]
    if not spare and all(own for _, own in paired) and in_order and carriers == list(range(len(joined))):
        return step.answers
    return [*joined, *filter(None, map(codec.without_results, step.answers))]


def _take(results: list[ResultBlock], call: ToolCall) -> ResultBlock | None:
    for index in reversed(range(len(results))):
        if results[index].answers(call):
            return results.pop(index)
    return None
