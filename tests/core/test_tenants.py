import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillhost import Resolver, Skill, Tool
from support.skills import names, skill_text, tool_file, tool_names, write_skill
from support.tools import observing, resolver_with

pytestmark = pytest.mark.slow

SESSIONS = 1000
WHO = """
    import asyncio
    from skillhost import ToolContext, tool
    open({marker!r}, "a").write("x")

    @tool
    def who(number: int, context: ToolContext):
        return [context.skill.name, context.deps, number]

    @tool(approval=True)
    async def later(context: ToolContext):
        await asyncio.sleep(0)
        return context.deps
"""


def test_nothing_of_one_view_shows_in_another(tmp_path):
    write_skill(tmp_path, "shared")
    write_skill(
        tmp_path, "zebra-plan", files={"tools/a.py": tool_file("zebra_plan_tool"), "tools/b.py": tool_file("x", "(")}
    )
    root = Resolver(tmp_path, scopes=(), trust=True)
    files = {"tools/a.py": tool_file("zebra_tool"), "tools/b.py": "import zebra\n" + tool_file("y")}
    first = root.view(add=[Skill.from_text(skill_text("zebra-notes", "Stripes."), files)])
    second = root.view(exclude=["zebra-plan"], add=[Skill.from_text(skill_text("other"))])
    theirs = first.session(preload=["zebra-notes", "zebra-plan"])
    assert theirs.call("zebra_tool").text == "done"
    assert (names(first.search("stripes")), len(first.diagnostics)) == (["zebra-notes"], 2)

    session = second.session(style="agentium", catalog_chars=1)
    seen = [
        *(second.skills(all=True), second.search("zebra stripes"), second.diagnostics, second.refresh()),
        *(session.instructions(), session.tools(), session.state(), session.call("list_skills").text),
        session.call("search_skills", {"query": "stripes plan"}).text,
        session.call("get_skill_instructions", {"name": "zebr-notes"}).text,
        session.call("get_skill_instructions", {"name": "zebr-plan"}).text,
    ]
    assert "zebra" not in repr(seen)
    assert all(
        session.call(tool).text == f'Error: There is no tool "{tool}".' for tool in ("zebra_tool", "zebra_plan_tool")
    )
    assert "zebra-notes" not in repr([root.skills(all=True), root.diagnostics, root.search("stripes")])
    stolen = second.session(state=theirs.state())
    assert stolen.active == []
    assert stolen.call("zebra_tool").is_error


def test_two_tenants_with_the_same_skill_share_no_module():
    counter = "import itertools\nCOUNT = itertools.count()\n" + tool_file("count", "next(COUNT)")
    root, skill = Resolver(scopes=(), trust=True), Skill.from_text(skill_text("mine"), {"tools/a.py": counter})
    assert [root.view(add=[skill]).session(preload=["mine"]).call("count").value for _ in range(2)] == [0, 0]


@pytest.fixture
def views(tmp_path):
    for number in range(3):
        write_skill(tmp_path, f"shared-{number}", files={"tools/a.py": WHO.format(marker=str(tmp_path / "imports"))})
    root = Resolver(tmp_path, scopes=())
    yield [root.view(add=[Skill.from_text(skill_text("own", body=f"Tenant {number}."))]) for number in range(10)]
    assert (tmp_path / "imports").read_text() == "xxx"


def steps(number):
    return [
        ("load_skill", {"name": "own"}),
        ("load_skill", {"name": f"shared-{number % 3}"}),
        ("who", {"number": number}),
        ("later", {}, number % 2 == 0),
    ]


def assert_no_cross_talk(sessions, results):
    for number, (session, (own, _, who, later)) in enumerate(zip(sessions, results, strict=True)):
        assert f"Tenant {number % 10}." in own.text
        assert who.value == [f"shared-{number % 3}", number, number]
        assert later.needs_approval if number % 2 else later.value == number
        assert session.active == ["own", f"shared-{number % 3}"]
        assert tool_names(session) == ["load_skill", "who", "later"]


def test_a_thousand_sessions_in_threads(views):
    with ThreadPoolExecutor(32) as pool:
        sessions = list(pool.map(lambda number: views[number % 10].session(deps=number), range(SESSIONS)))
        rounds = []
        for step in range(4):  # all sessions are mid-conversation at once
            refresh = pool.submit(views[step].refresh)
            rounds.append(list(pool.map(lambda n, step=step: sessions[n].call(*steps(n)[step]), range(SESSIONS))))
            assert not refresh.result()
    assert_no_cross_talk(sessions, zip(*rounds, strict=True))


def test_a_thousand_sessions_in_asyncio(views):
    sessions = [views[number % 10].session(deps=number) for number in range(SESSIONS)]

    async def converse(number):
        return [await sessions[number].acall(*step) for step in steps(number)]

    async def main():
        return await asyncio.gather(*map(converse, range(SESSIONS)))

    assert_no_cross_talk(sessions, asyncio.run(main()))


def test_observers_get_each_event_without_arguments_and_break_nothing():
    plain, detailed = [], []
    plugins = [
        observing("broken", lambda event: 1 / 0),
        observing("plain", plain.append),
        observing("detailed", detailed.append, with_arguments=True),
    ]
    resolver = resolver_with(plugins, demo=[Tool(name="pay", handler=lambda card: "paid")])
    session = resolver.session(preload=["demo"])
    assert session.call("pay", {"card": "4242-secret"}).text == "paid"
    session.call("load_skill", {"name": "demo", "resource": "gone.md"})
    session.deactivate("demo")
    resolver.refresh()
    assert [event.kind for event in plain] == ["load", "call", "read", "evict", "refresh"]
    assert [event.kind for event in plain if event.is_error] == ["read"]
    assert (plain[1].session, plain[1].skill, plain[1].tool) == (session.id, "demo", "pay")
    assert "secret" not in repr(plain) + json.dumps(session.state())
    assert detailed[1].arguments == {"card": "4242-secret"}
