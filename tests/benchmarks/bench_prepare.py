"""Times `prepare` and `compact` on long histories with ten skills loaded, and how they grow with ten times the length.

`prepare` is compared with `json.dumps` of the plain history, which takes much less than an SDK needs to serialise it.
This needs the packages in tests/providers/requirements.txt.
"""

import json
import sys
import time
import timeit
from pathlib import Path

import anthropic
import openai
import pydantic
from google import genai
from memory import peak_bytes

from skillhost import Resolver, Skill

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.conversation import load
from support.skills import skill_text
from support.wire import PROVIDERS, Request

LENGTH = 500
PROSE = "The order was delivered on time, and the customer has asked about the invoice. "
MARKUP = '<li class="row"><span>Order 1001</span> <a href="/orders/1001">invoice</a></li>\n'
SKILLS = [Skill.from_text(skill_text(f"skill-{number}", body=PROSE * 60)) for number in range(10)]
OUTPUT_ITEM = pydantic.TypeAdapter(openai.types.responses.ResponseOutputItem)
CONTENT_BLOCKS = pydantic.TypeAdapter(list[anthropic.types.ContentBlock])


def history(format, length):
    """Turns of a request, a call, its result and an answer, at 1,000 bytes a message. Half the results are HTML."""
    provider, session = PROVIDERS[format](), Resolver(*SKILLS, scopes=()).session(format=format)

    def turn(call, result):
        calling, answer = (provider.reply(Request("", [], []), *said) for said in ((None, [call]), (PROSE * 8, [])))
        results = session.respond(calling, fallback=lambda *_: result)
        return [provider.user(PROSE * 4), *calling, *results, *answer]

    bare = turn(("search", {}), "")
    lines = (1000 * len(bare) - len(json.dumps(bare))) // len(PROSE)
    messages = [message for skill in SKILLS for message in turn(load(skill.name), "")]
    while len(messages) < length:
        for line in (PROSE, MARKUP):
            messages += turn(("search", {}), line * lines)
    return session, json.loads(json.dumps(messages))


def as_sdk_object(format, message):
    """What a loop has at hand: objects for what the model wrote, and with Gemini for everything."""
    if format == "gemini":
        return genai.types.Content.model_validate(message)
    if format == "openai-responses":
        return OUTPUT_ITEM.validate_python(message) if "id" in message else message
    if format == "bedrock" or message["role"] != "assistant":  # boto3 has only dicts
        return message
    if format == "anthropic":
        return message | {"content": CONTENT_BLOCKS.validate_python(message["content"])}
    return openai.types.chat.ChatCompletionMessage.model_validate(message)


def fastest(function, repeat):
    return min(timeit.repeat(function, timer=time.process_time, number=1, repeat=repeat))


def measure(format, session, plain, *, as_objects):
    messages = [as_sdk_object(format, message) for message in plain] if as_objects else plain
    assert len(session.active) == 10 and session.prepare(messages) == messages

    def compact():
        return session.compact(messages, lambda older: older[-20:])

    assert len(compact()) < 30
    return {
        "prepare": fastest(lambda: session.prepare(messages), repeat=9),
        "dumps": fastest(lambda: json.dumps(plain), repeat=3),
        "compact": fastest(compact, repeat=3),
        "memory": peak_bytes(compact),
    }


def main():
    print(f"| {LENGTH:,} messages | `prepare` | Of `json.dumps` | Growth | `compact` | Growth | Growth of its memory |")
    print("|---|---|---|---|---|---|---|")
    for format in PROVIDERS:
        histories = [history(format, length) for length in (LENGTH, 10 * LENGTH)]
        for as_objects in (False, True):
            small, large = (measure(format, *each, as_objects=as_objects) for each in histories)
            growth = {key: f"{large[key] / small[key]:.1f}x" for key in small}
            cells = [
                f"{format}, {'SDK objects' if as_objects else 'dicts'}",
                f"{small['prepare'] * 1e3:.2f} ms",
                f"{small['prepare'] / small['dumps']:.2f}",
                growth["prepare"],
                f"{small['compact'] * 1e3:.0f} ms",
                growth["compact"],
                growth["memory"],
            ]
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
