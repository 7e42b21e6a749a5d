"""A support bot on OpenAI's SDK, with a tool of its own, a summariser, and a conversation that outlives the process.

    python support_bot.py MODEL conversation.json "My teapot, order A-1001, arrived cracked."
    python support_bot.py MODEL conversation.json "Yes, refund it."

Each run answers one message. It needs the `openai` package and OPENAI_API_KEY.
"""

import asyncio
import datetime
import json
import sys
from pathlib import Path

from openai import AsyncOpenAI

from skillhost import Resolver, write_atomically

PROMPT = "You answer the customers of a shop."
TODAY = {"name": "today", "description": "Get today's date.", "parameters": {"type": "object", "properties": {}}}
MOST_MESSAGES = 8  # in practice, compare the last reply's token usage with a limit

resolver = Resolver(Path(__file__).parent / "skills", scopes=())


async def run_own_tool(name: str, arguments: dict) -> str:
    return datetime.date.today().isoformat()


async def answer(client: AsyncOpenAI, model: str, file: Path, request: str) -> str:
    saved = json.loads(file.read_bytes()) if file.exists() else {}
    session = await resolver.asession(state=saved.get("state"), reserved=["today"])
    messages = saved.get("messages") or [{"role": "system", "content": f"{PROMPT}\n\n{session.instructions()}"}]
    messages.append({"role": "user", "content": request})

    async def summarise(older: list) -> list[str]:
        task = f"Summarise this part of a conversation.\n\n{json.dumps(session.dump(older))}"
        response = await client.chat.completions.create(model=model, messages=[{"role": "user", "content": task}])
        return [f"Earlier in this conversation: {response.choices[0].message.content}"]

    while True:
        messages = await session.aprepare(messages)
        tools = [{"type": "function", "function": TODAY}, *session.tools()]
        reply = (await client.chat.completions.create(model=model, messages=messages, tools=tools)).choices[0].message
        messages += [reply, *await session.arespond(reply, fallback=run_own_tool)]
        if not reply.tool_calls:
            break
        if len(messages) > MOST_MESSAGES:
            messages = await session.acompact(messages, summarise)

    write_atomically(file, json.dumps({"state": session.state(), "messages": session.dump(messages)}).encode())
    return reply.content


async def main(model: str, file: str, request: str) -> None:
    async with AsyncOpenAI() as client:
        print(await answer(client, model, Path(file), request))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
