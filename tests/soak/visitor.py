"""One user's conversation, in which a model does things at random and every answer is checked."""

import json
import os
import re

from soak.world import SHARED, TENANTS

from support.conversation import Conversation, drop_all, load
from support.wire import PROVIDERS, Request


class Visitor:
    """Its coroutines suspend only if it is `awaiting`, so the same steps serve threads and asyncio."""

    def __init__(self, world, random, awaiting, tally):
        self._world, self._random, self._awaiting, self._tally = world, random, awaiting, tally
        self._tenant = random.choice(TENANTS)
        self._id = f"user-{os.urandom(6).hex()}"
        view = world.views[self._tenant] if random.random() < 0.8 else world.new_view(self._tenant)
        self._talk = Conversation(view, random.choice(list(PROVIDERS)), deps=self._id, scripts=True)
        self._loaded = []

    async def step(self):
        steps = {
            self.load: 6,
            self.call: 10,
            self.read: 2,
            self.search: 2,
            self.compact: 3,
            self.resume: 3,
            self.unload: 1,
            self.try_the_seasonal_skill: 2,
            self.run_script: 1,
        }
        (step,) = self._random.choices(list(steps), list(steps.values())) if self._loaded else [self.load]
        await step()
        self._tally.append(step.__name__)
        seen = json.dumps([self._talk.system, self._talk.messages])
        assert set(re.findall(r"house-secret-(\w+)", seen)) <= {self._tenant}
        assert set(re.findall(r"codeword (\w+)word", seen)) <= {self._tenant}
        assert set(re.findall(r"user-[0-9a-f]{12}", seen)) <= {self._id}
        assert [name for name in self._talk.session.active if name in (*SHARED, "house")] == self._loaded

    async def load(self):
        name = self._random.choice([*SHARED, "house"])
        assert re.search(f"The rules of {name}|already loaded", await self._turn(load(name)))
        self._loaded += [] if name in self._loaded else [name]

    async def call(self):
        name = self._random.choice(self._loaded)
        tools = [f"{name}_sync", f"{name}_async"]
        if self._talk.session.state()["expose"] == "dispatch":
            await self._signed(name, *(("call_skill_tool", {"skill": name, "tool": tool}) for tool in tools))
        else:
            await self._signed(name, *((tool, {}) for tool in tools))

    async def run_script(self):
        name = self._random.choice(self._loaded)
        await self._signed(name, ("run_skill_script", {"skill": name, "script": "scripts/sign.py", "args": [self._id]}))

    async def read(self):
        name = self._random.choice(self._loaded)
        assert f"Notes by {name}-" in await self._turn(
            ("load_skill", {"name": name, "resource": "references/notes.md"})
        )

    async def search(self):
        for tenant in TENANTS:
            found = await self._do(self._talk.resolver, "search", f"{tenant}word")
            assert [skill.name for skill in found] == (["house"] if tenant == self._tenant else [])
        assert (await self._do(self._talk.resolver, "search", "shipping"))[0].name == "shipping"

    async def compact(self):
        talk = self._talk
        talk.say("Go on.")
        talk.messages = await self._do(talk.session, "compact", talk.messages, drop_all)
        assert all(talk.count(f"The rules of {name},") for name in self._loaded)
        await self._reply()

    async def resume(self):
        talk = self._talk
        talk.resolver = self._world.views[self._tenant]
        state = json.dumps(talk.session.state())
        talk.session = await self._do(talk.resolver, "session", state=state, **talk.options)

    async def unload(self):
        self._talk.session.deactivate(self._loaded.pop())

    async def try_the_seasonal_skill(self):
        """It may have been deleted, or not yet been found."""
        name = self._world.seasonal
        answer = await self._turn(load(name))
        assert re.search(f"The rules of {name}|already loaded|[Nn]o skill|no longer|Cannot (read|list)", answer), answer

    async def _signed(self, name, *calls):
        """A call is refused only if the skill was edited after the request."""
        answer = await self._turn(*calls)
        signed = len(re.findall(rf"{name}-[\w-]+ for {self._id}", answer))
        assert signed + answer.count("has changed. Call") == len(calls), answer
        self._tally.extend(["signed"] * signed)

    async def _turn(self, *calls):
        talk = self._talk
        talk.say("Next.")
        results = await self._do(talk.session, "respond", await self._reply(*calls))
        talk.messages = [*talk.messages, *results]
        await self._reply()
        return json.dumps(results)

    async def _reply(self, *calls):
        talk = self._talk
        talk.messages = await self._do(talk.session, "prepare", talk.messages)
        request = Request(talk.session.instructions(), talk.session.tools(), talk.messages)
        talk.provider.check(request)
        reply = talk.provider.reply(request, None if calls else "Done.", calls)
        talk.messages = [*talk.messages, *reply]
        return reply if talk.format in ("openai-responses", "gemini") else reply[0]

    async def _do(self, target, method, *args, **kwargs):
        if self._awaiting:
            return await getattr(target, f"a{method}")(*args, **kwargs)
        return getattr(target, method)(*args, **kwargs)
