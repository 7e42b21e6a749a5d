"""A support bot for several shops, whose replicas share nothing but a database.

Each command is one request, served by a process of its own. The model is a script, so no API key is needed.

    python support_service.py shop.db chat teahouse 1 "Please refund 42 on A-1001"
    python support_service.py shop.db approve teahouse 1
"""

import asyncio
import json
import re
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from skillhost import Resolver, Session, Skill

HOUSE_STYLES = {"teahouse": "Sign off with 'Happy brewing'.", "bikeshop": "Sign off with 'Ride safe'."}
SCHEMA = """
    CREATE TABLE IF NOT EXISTS conversations (tenant, id, saved, PRIMARY KEY (tenant, id));
    CREATE TABLE IF NOT EXISTS orders (tenant, id, paid, PRIMARY KEY (tenant, id));
    CREATE TABLE IF NOT EXISTS refunds (tenant, key, order_id, amount, PRIMARY KEY (tenant, key));
    INSERT OR IGNORE INTO orders VALUES ('teahouse', 'A-1001', 42), ('bikeshop', 'B-7', 310);
"""
REFUND = """
    INSERT OR IGNORE INTO refunds SELECT tenant, :key, id, :amount FROM orders WHERE tenant = :tenant AND id = :order
    AND paid >= :amount + (SELECT total(amount) FROM refunds WHERE tenant = :tenant AND order_id = :order)
"""


@dataclass
class Shop:
    """One tenant's part of the database. Tools get it as `deps`."""

    database: str
    tenant: str

    async def query(self, sql: str, **values: object) -> list[tuple]:
        def run() -> list[tuple]:
            with closing(sqlite3.connect(self.database)) as connection, connection:
                return connection.execute(sql, {"tenant": self.tenant, **values}).fetchall()

        return await asyncio.to_thread(run)

    async def refund(self, order_id: str, amount: float, key: str) -> bool:
        """Pays once for each key, even if two replicas get the same approval."""
        await self.query(REFUND, order=order_id, amount=amount, key=key)
        return bool(await self.query("SELECT 1 FROM refunds WHERE tenant = :tenant AND key = :key", key=key))


class Service:
    def __init__(self, database: str) -> None:
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript(SCHEMA)
        self.database = database
        shared = Resolver(Path(__file__).parent / "tenant_skills", scopes=())
        self.views = {
            tenant: shared.view(add=[house_style(text)], tenant=tenant) for tenant, text in HOUSE_STYLES.items()
        }

    async def chat(self, tenant: str, conversation: str, text: str) -> str:
        session, saved = await self.resume(tenant, conversation)
        saved["messages"].append({"role": "user", "content": text})
        return await self.answer(tenant, conversation, session, saved)

    async def approve(self, tenant: str, conversation: str) -> str:
        """Run the calls that a member of staff has approved, which are those in `saved["pending"]`."""
        session, saved = await self.resume(tenant, conversation)
        if not saved["pending"]:
            return "Nothing awaits approval."
        outcomes = []
        for call_id, name, arguments in saved["pending"]:
            result = await session.acall(name, arguments, approved=True, id=f"{conversation}/{call_id}")
            outcomes.append(f"Staff approved {name}. {result.text}")
        saved["messages"].append({"role": "user", "content": "\n".join(outcomes)})
        saved["pending"] = []
        return await self.answer(tenant, conversation, session, saved)

    async def resume(self, tenant: str, conversation: str) -> tuple[Session, dict]:
        shop = Shop(self.database, tenant)
        rows = await shop.query("SELECT saved FROM conversations WHERE tenant = :tenant AND id = :id", id=conversation)
        saved = json.loads(rows[0][0]) if rows else {"state": None, "messages": [], "pending": []}
        session = await self.views[tenant].asession(state=saved["state"], preload=["house-style"], deps=shop)
        saved["messages"] = saved["messages"] or [{"role": "system", "content": session.instructions()}]
        return session, saved

    async def answer(self, tenant: str, conversation: str, session: Session, saved: dict) -> str:
        while True:
            saved["messages"] = await session.aprepare(saved["messages"])
            reply = await scripted_model(saved["messages"], session.tools())
            saved["messages"].append(reply)
            if not reply.get("tool_calls"):
                break
            saved["messages"] += await session.arespond(reply)
            saved["pending"] += [[call.id, call.name, call.arguments] for call in session.awaiting_approval]
        saved["state"] = session.state()
        sql = "REPLACE INTO conversations VALUES (:tenant, :id, :saved)"
        await Shop(self.database, tenant).query(sql, id=conversation, saved=json.dumps(saved))
        return reply["content"]


def house_style(text: str) -> Skill:
    return Skill.from_text(f"---\nname: house-style\ndescription: How this shop writes to customers.\n---\n{text}\n")


async def scripted_model(messages: list[dict], tools: list[dict]) -> dict:
    """Stands in for `await client.chat.completions.create(...)`."""

    def call(tool: str, **arguments: object) -> dict:
        function = {"name": tool, "arguments": json.dumps(arguments)}
        calls = [{"id": f"call_{len(messages)}", "type": "function", "function": function}]
        return {"role": "assistant", "content": None, "tool_calls": calls}

    last = messages[-1]["content"]
    request = next(message["content"] for message in reversed(messages) if message["role"] == "user")
    if "awaits approval" in last:
        last = "I have requested the refund; a colleague will approve it."
    elif wanted := re.search(r"refund (\d+) on (\S+)", request):
        if not any(tool["function"]["name"] == "refund" for tool in tools):
            return call("load_skill", name="refund-desk")
        if not last.startswith("Error"):
            return call("refund", order_id=wanted[2], amount=int(wanted[1]))
    sign_off = re.findall(r"Sign off with '(.*)'", messages[0]["content"])[0]
    return {"role": "assistant", "content": f"{last} {sign_off}!"}


if __name__ == "__main__":
    database, command, *request = sys.argv[1:]
    service = Service(database)
    print(asyncio.run({"chat": service.chat, "approve": service.approve}[command](*request)))
