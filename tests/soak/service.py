"""A multi-tenant ASGI service, written as docs/services.md advises. SOAK_FOLDER has what `tenants.write` made.

The client plays the model: it posts the calls of a reply, and gets back all that the model would read.
"""

import asyncio
import gc
import io
import json
import os
import sys
import threading
import time
import weakref
import zipfile
from pathlib import Path

from soak import tenants
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from skillhost import Resolver, Skill, Source
from support.skills import skill_text

FOLDER = Path(os.environ["SOAK_FOLDER"])
SLOW_SCAN_SECONDS = 1
HANGING_TIMEOUT = 0.5
HUGE_BYTES = 6_000_000

# Made once, since a real tool would wait for them to arrive and leave the interpreter free meanwhile.
LINE = "A-1001, Zoë Müller, 42.00 €, delivered on time, and the customer has asked about the invoice"
EXPORT = f"{LINE}\n" * (HUGE_BYTES // len(LINE))
ROWS = [{"id": number, "paid": True, "note": LINE} for number in range(HUGE_BYTES // (len(LINE) + 30))]

backends_recover = threading.Event()


class Backend:
    """A tenant's own system, which the shared tools reach through `deps`."""

    def __init__(self, tenant):
        self._tenant = tenant
        self._kind = tenants.kind_of(tenant)

    def fetch(self):
        if self._kind == "hanging":
            backends_recover.wait()
        return EXPORT if self._kind == "huge" else f"Order of {tenants.secret_of(self._tenant)}"

    async def afetch(self):
        await (asyncio.Event().wait() if self._kind == "hanging" else asyncio.sleep(0))
        return ROWS if self._kind == "huge" else [{"order": tenants.secret_of(self._tenant)}]


def uploaded_skill(tenant):
    secret = tenants.secret_of(tenant)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("house/SKILL.md", skill_text("house", f"Our house style, {secret}.", f"Sign with {secret}."))
        files.writestr("house/words.md", f"The words of {secret}.")
    return Skill.from_archive(archive.getvalue())


def slow_source(tenant):
    """A store that answers late, once the service is up, and each time with an edited skill."""

    def scan():
        if tenant in views:
            time.sleep(SLOW_SCAN_SECONDS)
        text = skill_text("news", f"News for {tenants.secret_of(tenant)}.", f"It is {time.time()}.")
        return [Skill.from_text(text)]

    return Source(name=f"store of {tenant}", scan=scan)


resolver = Resolver(FOLDER / "library", FOLDER / "shared", scopes=())
views = {}
for name in tenants.ALL:
    own = [uploaded_skill(name), *([slow_source(name)] if tenants.kind_of(name) == "slow" else [])]
    views[name] = resolver.view(add=own, tenant=name)
conversations = {}
"""As JSON text, as a database would have them."""


async def step(request):
    """What a service does between two answers of the model."""
    tenant = request.path_params["tenant"]
    asked = await request.json()
    key = (tenant, asked["conversation"])
    stored = json.loads(conversations.pop(key, '{"state": null, "messages": []}'))
    timeout = HANGING_TIMEOUT if tenants.kind_of(tenant) == "hanging" else "default"
    session = await views[tenant].asession(state=stored["state"], deps=Backend(tenant), tool_timeout=timeout)
    messages = stored["messages"]
    if "command" in asked:
        try:
            await session.aactivate(*asked["command"])
        except LookupError as error:
            return JSONResponse({"results": [f"Error: {error}"], "read": ""})
    if "user" in asked:
        messages = await session.aprepare([*messages, {"role": "user", "content": asked["user"]}])
    calls = [
        {
            "id": f"call-{len(messages)}-{number}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)},
        }
        for number, (name, arguments) in enumerate(asked["calls"])
    ]
    reply = {"role": "assistant", "tool_calls": calls}
    results = await session.arespond(reply)
    messages = await session.aprepare([*messages, reply, *results])
    read = [session.instructions(), json.dumps(session.tools()), *(message.get("content", "") for message in messages)]
    if not asked.get("last"):
        conversations[key] = json.dumps({"state": session.state(), "messages": messages})
    return JSONResponse({"results": [result["content"] for result in results], "read": "\n".join(read)})


async def search(request):
    found = await views[request.path_params["tenant"]].asearch((await request.json())["query"])
    return JSONResponse([f"{skill.name}: {skill.description}" for skill in found])


async def refresh(request):
    changes = await views.get(request.path_params["tenant"], resolver).arefresh()
    return JSONResponse([*changes.added, *changes.changed])


async def usage(request):
    gc.collect()
    # Python 3.11's sqlite3 keeps a dead reference to each of a connection's last 200 cursors.
    dead_references = sum(type(item) is weakref.ref and item() is None for item in gc.get_objects())
    blocks = sys.getallocatedblocks() - dead_references
    return JSONResponse({"blocks": blocks, "threads": threading.active_count(), "modules": len(sys.modules)})


async def recover(request):
    backends_recover.set()
    return JSONResponse(None)


app = Starlette(
    routes=[
        *(Route(f"/{{tenant}}/{job.__name__}", job, methods=["POST"]) for job in (step, search, refresh)),
        *(Route(f"/{job.__name__}", job, methods=["POST"]) for job in (usage, recover)),
    ]
)
