"""Times `prepare` against `json.dumps` of the same history, with ten skills loaded.

Needs the packages in tests/providers/requirements.txt. With SDK objects the yardstick is still `json.dumps` of the
plain history, which is much less than it takes an SDK to serialise them.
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

from skillhost import Resolver, Skill

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.conversation import load
from support.skills import skill_text
from support.wire import PROVIDERS, Request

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


def fastest(function, *arguments):
    return min(timeit.repeat(lambda: function(*arguments), timer=time.process_time, number=1, repeat=25))


def measure(format, as_objects, length):
    session, plain = history(format, length)
    messages = [as_sdk_object(format, message) for message in plain] if as_objects else plain
    assert len(session.active) == 10 and session.prepare(messages) == messages
    return len(json.dumps(plain)), fastest(session.prepare, messages), fastest(json.dumps, plain)


def main():
    print(f"{'format':17} {'messages':8} {'MB':>5} {'prepare ms':>11} {'/ json.dumps':>13} {'at 10x':>7} {'growth':>7}")
    for format in PROVIDERS:
        for as_objects in (False, True):
            size, small, small_dumps = measure(format, as_objects, 1_000)
            _, large, large_dumps = measure(format, as_objects, 10_000)
            print(
                f"{format:17} {'objects' if as_objects else 'dicts':8} {size / 1e6:5.2f} {small * 1e3:11.2f}"
                f" {small / small_dumps:13.2f} {large / large_dumps:7.2f} {large / small:6.1f}x"
            )


if __name__ == "__main__":
    main()
