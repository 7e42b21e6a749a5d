"""Skills that have the very same `Tool` object, as those of one agent plugin get from its MCP servers."""

import pytest

from skillhost import Resolver, Tool, ToolContext, ToolLoader, hookimpl
from support.conversation import Conversation, load
from support.skills import tool_names, write_skill

SEARCH = Tool(name="search", handler=lambda: "shared")


def resolver_giving(folder, tools_of):
    class Plugin:
        @hookimpl
        def skillhost_tool_loaders(self):
            yield ToolLoader(name="given", applies=lambda skill: True, load=tools_of)

    for name in ("first", "second", "third"):
        write_skill(folder, name)
    return Resolver(folder, scopes=(), plugins=[Plugin()])


def test_one_tool_is_offered_once_and_outlasts_its_first_skill(tmp_path):
    talk = Conversation(resolver_giving(tmp_path, lambda skill: [SEARCH]), "openai-chat")
    talk.turn("Find it.", load("first"), load("second"), load("third"))
    assert talk.offered() == ["load_skill", "search"]
    talk.session.deactivate("first")
    for _ in range(2):
        assert tool_names(talk.session) == ["load_skill", "search"]
        assert talk.session.call("search").text == "shared"
        talk.resume()
    talk.session.deactivate("third")
    talk.session.deactivate("second")
    assert talk.session.call("search").is_error


def test_shared_tools_take_their_room_in_the_tool_list_once(tmp_path):
    tools = [Tool(name=f"tool_{number}", handler=lambda: "") for number in range(70)]
    session = resolver_giving(tmp_path, lambda skill: tools).session(preload=["first", "second"])
    assert len(tool_names(session)) == 71


@pytest.mark.parametrize("refresh", [False, True])
def test_an_edit_that_gives_the_first_skill_another_tool_ends_the_sharing(tmp_path, refresh):
    own = Tool(name="search", handler=lambda: "own")
    resolver = resolver_giving(tmp_path, lambda skill: [own if "Edited" in skill.body else SEARCH])
    talk = Conversation(resolver, "openai-chat")
    talk.turn("Find it.", load("first"), load("second"), load("third"))
    write_skill(tmp_path, "first", body="Edited.")
    if refresh:
        resolver.refresh()
    talk.turn("Again.")
    assert talk.offered() == ["load_skill", "search", "second__search"]
    assert [talk.session.call(name).text for name in ("search", "second__search")] == ["own", "shared"]


def test_a_tool_that_asks_which_skill_it_acts_for_is_not_shared(tmp_path):
    def whose(context: ToolContext):
        return context.skill.name

    tools = [Tool(handler=whose)]
    session = resolver_giving(tmp_path, lambda skill: tools).session(preload=["first", "second"])
    assert [session.call(name).text for name in ("whose", "second__whose")] == ["first", "second"]
