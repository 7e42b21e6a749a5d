"""Two of Anthropic's skills, untrusted, do their jobs in the sandbox for a scripted model. uv downloads packages."""

import asyncio
import json
import os
import tarfile
import zipfile
from pathlib import Path

import pytest

from skillhost import Observer, Resolver, hookimpl

SKILLS = "collections/anthropics+skills/skills"
NAMES = ("skill-creator", "slack-gif-creator")
CONFIG = {"plugins": {"sandbox": {"packages": ["pyyaml", "pillow", "imageio", "numpy"]}}}

WRITE_SKILL = """mkdir {name} && cat > {name}/SKILL.md <<'END'
---
name: {name}
description: Greets the people of {name}.
---
Say hello.
END"""
DRAW = """python - <<'END'
from core.gif_builder import GIFBuilder
from PIL import Image, ImageDraw

builder = GIFBuilder(width=128, height=128, fps=10)
for step in range(6):
    frame = Image.new("RGB", (128, 128), "white")
    ImageDraw.Draw(frame).ellipse([step * 15, 40, step * 15 + 40, 80], fill="red")
    builder.add_frame(frame)
builder.save("{name}.gif", num_colors=48)
END"""


@pytest.fixture(scope="module")
def skills(tmp_path_factory):
    if "SKILLHOST_DATA" not in os.environ:
        pytest.fail("Set SKILLHOST_DATA to the folder that holds collections.tar.xz.")
    folder = tmp_path_factory.mktemp("data")
    wanted = tuple(f"{SKILLS}/{name}/" for name in NAMES)
    with tarfile.open(Path(os.environ["SKILLHOST_DATA"], "collections.tar.xz"), "r|xz") as archive:
        for member in archive:
            if member.name.startswith(wanted):
                archive.extract(member, folder, filter="data")
    return folder / SKILLS


class Deliveries:
    """The host's listener for the files of each conversation."""

    def __init__(self):
        self.files = {}

    @hookimpl
    def skillhost_observers(self):
        yield Observer(
            name="deliveries", notify=lambda event: self.files.setdefault(event.session, []).extend(event.files)
        )


async def converse(session, name, everyone_is_done):
    """Play the model's turns. Returns what it saw when it looked around at the end."""
    messages = [{"role": "user", "content": "Package a greeting skill, and make a GIF for it."}]

    async def turn(tool, **arguments):
        messages[:] = await session.aprepare(messages)
        assert tool in [offered["function"]["name"] for offered in session.tools()]
        call = {
            "id": f"c{len(messages)}",
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps(arguments)},
        }
        reply = {"role": "assistant", "content": None, "tool_calls": [call]}
        answers = await session.arespond(reply)
        messages.extend([reply, *answers])
        return json.dumps(answers)

    await turn("load_skill", name="skill-creator")
    await turn("run_skill_command", skill="skill-creator", command=WRITE_SKILL.format(name=name))
    packaged = await turn("run_skill_script", skill="skill-creator", script="scripts/package_skill.py", args=[name])
    assert f"- {name}.skill (" in packaged
    await turn("load_skill", name="slack-gif-creator")
    assert f"- {name}.gif (" in await turn(
        "run_skill_command", skill="slack-gif-creator", command=DRAW.format(name=name)
    )
    assert "image/gif" in await turn("load_skill", name="slack-gif-creator", resource=f"workspace:{name}.gif")
    await everyone_is_done.wait()
    return await turn("run_skill_command", skill="skill-creator", command="find .. -name 'team-*'; ls")


def test_twenty_conversations_at_once_each_get_their_own_files(skills):
    deliveries = Deliveries()
    view = Resolver(scopes=(), config=CONFIG, plugins=[deliveries]).view(add=[skills])
    assert not any(view.is_trusted(view.get(name)) for name in NAMES)
    sessions = {f"team-{number:02}": view.session(scripts="sandbox") for number in range(20)}

    async def all_at_once():
        barrier = asyncio.Barrier(len(sessions))
        return await asyncio.gather(*(converse(session, name, barrier) for name, session in sessions.items()))

    for (name, session), seen in zip(sessions.items(), asyncio.run(all_at_once()), strict=True):
        assert [other for other in sessions if other in seen] == [name]
        _manifest, package, gif = deliveries.files[session.id]
        assert (package, gif) == (session.workspace / f"{name}.skill", session.workspace / f"{name}.gif")
        with zipfile.ZipFile(package) as archive:
            assert f"name: {name}" in archive.read(f"{name}/SKILL.md").decode()
        assert gif.read_bytes().startswith(b"GIF89a\x80\x00\x80\x00")
