"""What Timbal's skills page describes."""

import asyncio
import json

import pytest

from skillhost import Resolver, Skill
from support.skills import codes, names, tool_file, tool_names, write_skill

TOOLS = {
    "tools/reroute.py": '''
        from skillhost import Tool

        async def reroute(parcel: str, fee: float, note: str) -> str:
            """Not this text."""
            return f"{parcel} rerouted for {fee}"

        reroute_tool = Tool(name="reroute_parcel", description="Send a parcel elsewhere", handler=reroute)
    ''',
    "tools/track.py": """
        from skillhost import Tool

        track = Tool(name="track_parcel", description="Locate a parcel", handler=lambda parcel: f"{parcel}: depot")
    """,
    "customs.md": "Declare anything over 150.",
}


@pytest.fixture
def library(tmp_path):
    write_skill(
        tmp_path, "parcel_desk", "Track and reroute parcels", "Confirm the address. See customs.md.", files=TOOLS
    )
    write_skill(tmp_path, "stock_count")
    write_skill(tmp_path, "beta_pricing")
    return tmp_path


@pytest.fixture
def session(library):
    return Resolver(library).session(style="timbal")


def test_the_model_first_gets_only_names_and_descriptions(session):
    assert "parcel_desk: Track and reroute parcels" in session.instructions()
    assert "Confirm the address" not in session.instructions()
    assert tool_names(session) == ["read_skill"]


def test_read_skill_brings_the_text_and_the_tools(session):
    result = session.call("read_skill", {"name": "parcel_desk"})
    assert "Confirm the address." in result.text
    assert result.pinned
    assert tool_names(session) == ["read_skill", "reroute_parcel", "track_parcel"]
    assert session.tools()[1]["function"]["description"] == "Send a parcel elsewhere"


def test_a_tool_does_not_run_before_its_skill_is_read(session):
    result = session.call("track_parcel", {"parcel": "P1"})
    assert result.is_error
    assert 'read_skill(name="parcel_desk")' in result.text


def test_sync_and_async_handlers_run_from_either_kind_of_host(session):
    session.call("read_skill", {"name": "parcel_desk"})
    reroute = {"parcel": "P1", "fee": 2.5, "note": "moved"}
    assert session.call("reroute_parcel", reroute).text == "P1 rerouted for 2.5"
    assert session.call("track_parcel", '{"parcel": "P1"}').text == "P1: depot"
    assert asyncio.run(session.acall("reroute_parcel", reroute)).text == "P1 rerouted for 2.5"
    assert asyncio.run(session.acall("track_parcel", {"parcel": "P1"})).text == "P1: depot"


def test_a_skill_stays_for_the_rest_of_its_own_conversation(library):
    resolver = Resolver(library)
    session = resolver.session(style="timbal")
    session.call("read_skill", {"name": "parcel_desk"})
    session.call("read_skill", {"name": "stock_count"})
    assert "track_parcel" in tool_names(session)
    assert "track_parcel" in tool_names(resolver.session(state=json.dumps(session.state())))
    assert "track_parcel" not in tool_names(resolver.session(style="timbal"))


def test_supporting_files_are_read_on_demand(session):
    assert "over 150" not in session.call("read_skill", {"name": "parcel_desk"}).text
    assert session.call("read_skill", {"name": "parcel_desk", "reference": "customs.md"}).text == TOOLS["customs.md"]


@pytest.mark.parametrize("compactor", [lambda older: [], lambda older: [m | {"content": "cut"} for m in older]])
def test_compaction_neither_drops_nor_truncates_a_loaded_skill(session, compactor):
    call = {"id": "1", "type": "function", "function": {"name": "read_skill", "arguments": '{"name": "parcel_desk"}'}}
    reply = {"role": "assistant", "tool_calls": [call]}
    messages = [{"role": "user", "content": "Where is it?"}, reply, *session.respond(reply)]
    messages += [{"role": "assistant", "content": "Which one?"}, {"role": "user", "content": "P1"}]
    assert str(session.compact(messages, compactor)).count("Confirm the address. See customs.md.") == 1
    assert "track_parcel" in tool_names(session)


def test_every_skill_of_the_folder_loads_by_default(library):
    assert names(Resolver(library).skills()) == ["beta_pricing", "parcel_desk", "stock_count"]


def test_include_loads_only_those_named(library):
    resolver = Resolver(library, include=["parcel_desk", "stock_count"])
    assert names(resolver.skills()) == ["parcel_desk", "stock_count"]
    assert resolver.session().call("load_skill", {"name": "beta_pricing"}).is_error
    assert Resolver(library, include=[]).skills() == []


def test_a_typo_in_include_fails_loudly(library):
    with pytest.raises(ValueError, match=r'"parcel_dsk".*Did you mean "parcel_desk"'):
        Resolver(library, include=["parcel_dsk"])


def test_exclude_leaves_out_those_named_and_ignores_the_unknown(library):
    assert names(Resolver(library, exclude=["beta_pricing", "never_was"]).skills()) == ["parcel_desk", "stock_count"]


def test_filters_take_folder_names_too(library):
    write_skill(library, "returns", folder="returns_v2")
    assert names(Resolver(library, include=["returns_v2"]).skills()) == ["returns"]
    assert "returns" not in names(Resolver(library, exclude=["returns_v2"]).skills())


@pytest.mark.parametrize(("include", "exclude"), [(["stock_count"], ["beta_pricing"]), ([], [])])
def test_include_and_exclude_together_are_an_error(library, include, exclude):
    with pytest.raises(ValueError, match="not both"):
        Resolver(library, include=include, exclude=exclude)


@pytest.mark.parametrize("option", ["include", "exclude"])
def test_a_filter_with_no_source_is_an_error(option):
    with pytest.raises(ValueError, match="need a source"):
        Resolver(**{option: ["stock_count"]})


def test_single_skills_can_be_passed_from_unrelated_places(library, tmp_path_factory):
    elsewhere = write_skill(tmp_path_factory.mktemp("other"), "labels", files={"tools/t.py": tool_file("print_label")})
    session = Resolver(Skill.from_path(library / "parcel_desk"), elsewhere).session(preload=["parcel_desk", "labels"])
    assert session.call("track_parcel", {"parcel": "P1"}).text == "P1: depot"
    assert session.call("print_label").text == "done"
    assert "stock_count" not in session.instructions()


def test_names_that_the_specification_refuses_load_with_a_warning(tmp_path):
    write_skill(tmp_path, "parcel_desk")
    write_skill(tmp_path, "returns", folder="other")
    resolver = Resolver(tmp_path)
    assert names(resolver.skills()) == ["parcel_desk", "returns"]
    assert {(d.code, d.severity, d.line) for d in resolver.diagnostics} == {
        ("name-format", "warning", 2),
        ("name-mismatch", "warning", 2),
    }
    for folder in ("parcel_desk", "other"):
        with pytest.raises(ValueError, match="name-"):
            Resolver(tmp_path / folder, strict=True)


def test_a_description_is_required(library):
    (library / "stock_count/SKILL.md").write_text("---\nname: stock_count\n---\nCount.\n")
    resolver = Resolver(library)
    assert "stock_count" not in names(resolver.skills())
    assert "no-description" in codes(resolver)
    with pytest.raises(ValueError, match="no description"):
        Resolver(library, include=["stock_count"])
