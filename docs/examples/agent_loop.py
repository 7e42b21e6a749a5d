"""A whole agent loop that needs no API key: the model here is a script, not a real one.

To use a real model, replace `scripted_model` with
`client.chat.completions.create(model=..., messages=messages, tools=tools).choices[0].message`.
"""

import json
from pathlib import Path

from skillhost import Resolver

SCRIPT = [
    ("load_skill", {"name": "order-refunds"}),
    ("look_up_order", {"order_id": "A-1001"}),
    ("refund_order", {"order_id": "A-1001", "amount": 42, "reason": "arrived cracked"}),
]


def scripted_model(step: int, messages: list[dict], tools: list[dict]) -> dict:
    if step == len(SCRIPT):
        return {"role": "assistant", "content": f"Done. {messages[-1]['content']}"}
    name, arguments = SCRIPT[step]
    call = {"id": f"call_{step}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def main() -> None:
    print("The model in this example is scripted; no API is called.")
    session = Resolver(Path(__file__).parent / "skills", scopes=()).session()
    messages = [
        {"role": "system", "content": session.instructions()},
        {"role": "user", "content": "My teapot, order A-1001, arrived cracked. I want my money back."},
    ]
    for step in range(len(SCRIPT) + 1):
        messages = session.prepare(messages)
        tools = session.tools()
        print(f"\ntools on offer: {', '.join(tool['function']['name'] for tool in tools)}")
        reply = scripted_model(step, messages, tools)
        if not reply.get("tool_calls"):
            print(f"model: {reply['content']}")
            break
        print(f"model calls: {reply['tool_calls'][0]['function']['name']}")
        messages += [reply, *session.respond(reply)]
        if len(messages) > 6:
            messages = session.compact(messages, lambda older: [])
            kept = any("Never rely on an amount" in (message["content"] or "") for message in messages)
            print(f"compacted to {len(messages)} messages; the skill's rules are {'kept' if kept else 'lost'}")


if __name__ == "__main__":
    main()
