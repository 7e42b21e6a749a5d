"""What release 0.1.0 stored still opens whole. tests/released/README.md says what each file holds."""

import json
import shutil

import pytest

from skillhost import Resolver
from support.skills import REPOSITORY, cli, codes
from support.wire import PROVIDERS, Request

RELEASED = REPOSITORY / "tests/released"
TEXTS = ["Refund only what was paid", "Ship on weekdays.", "Count the shelves twice.", "Review this query"]

each_format = pytest.mark.parametrize("format", ["openai-chat", "openai-responses", "anthropic", "gemini"])


@pytest.fixture
def skills(tmp_path):
    return shutil.copytree(RELEASED / "skills", tmp_path / "skills")


def read(name):
    return json.loads((RELEASED / f"sessions/{name}.json").read_bytes())


def locate(skill):
    return f"/srv/skills/{skill.name}"


def resume(skills, state):
    return Resolver(skills, scopes=()).session(state=state, locate=locate)


def offered(session, format):
    return PROVIDERS[format]().tool_names(session.tools())


def use(session, format, skill, tool, *, public_name=None, approved=False, **arguments):
    """Call a skill's tool as the format's model does."""
    if format == "anthropic":
        return session.call("call_skill_tool", {"skill": skill, "tool": tool, "arguments": arguments}, approved)
    return session.call(public_name or tool, arguments, approved)


def added_by_prepare(session, history):
    prepared = session.prepare(history)
    assert prepared[: len(history) - 1] == history[:-1]
    _own, separator, added = json.dumps(prepared[len(history) - 1 :]).partition(r"\n\n<skill_")
    assert separator or prepared[: len(history)] == history
    return added if separator else json.dumps(prepared[len(history) :])


@each_format
@pytest.mark.parametrize("moment", ["whole", "compacted", "paused"])
@pytest.mark.parametrize("saved_again", [False, True], ids=["as-stored", "saved-again"])
def test_a_conversation_resumes_as_it_was(skills, format, moment, saved_again):
    stored = read(f"{format}/{moment}")
    session = resume(skills, json.dumps(stored["state"]))
    if saved_again:
        session = resume(skills, json.dumps(session.state()))
    assert session.id == stored["state"]["id"]
    assert session.instructions() == stored["instructions"]
    assert session.active == stored["active"]
    assert offered(session, format) == stored["tool_names"]
    assert session.prepare(stored["history"]) == stored["history"]
    assert use(session, format, "billing", "invoice", number=8).text == "Invoice 8 in EUR"
    assert use(session, format, "tone", "greeting").text == "Good day"
    assert "Count the shelves" not in session.call("load_skill", {"name": "stock"}).text


@pytest.mark.parametrize("moment", ["whole", "compacted", "paused", "edited"])
def test_claudes_earlier_thinking_stays_valid(skills, moment):
    """Thinking is signed over the prompt and the tools, so a resume must not reword even a tool's description."""
    stored = read(f"anthropic/{moment}")
    session = resume(skills, stored["state"])
    messages = session.prepare(stored["history"])
    anthropic = PROVIDERS["anthropic"]()
    anthropic.wants_alternation = False  # the release wrote each note as a message, and those have been sent
    anthropic.check(Request(session.instructions(), session.tools(), messages))


@each_format
def test_a_renamed_tool_keeps_its_name_and_an_evicted_skill_gets_its_own_back(skills, format):
    session = resume(skills, read(f"{format}/compacted")["state"])
    assert use(session, format, "incident", "status").is_error
    assert "Page whoever is on call." in session.call("load_skill", {"name": "incident"}).text
    assert use(session, format, "incident", "status").text == "The site is up"
    assert use(session, format, "shipping", "status", public_name="shipping__status").text == "The parcel is on its way"


@each_format
def test_a_lost_history_gets_each_text_back_and_word_of_the_evicted_skill(skills, format):
    session = resume(skills, read(f"{format}/compacted")["state"])
    added = added_by_prepare(session, [PROVIDERS[format]().user("Go on.")])
    assert [added.count(text) for text in TEXTS] == [1, 1, 1, 1]
    assert "incident" in added
    assert "Page whoever" not in added
    assert "Write plainly." not in added  # it is preloaded, so it stands in the instructions


@each_format
@pytest.mark.parametrize("moment", ["whole", "compacted"])
def test_compaction_finds_the_pinned_texts_in_a_stored_history(skills, format, moment):
    stored = read(f"{format}/{moment}")
    session = resume(skills, stored["state"])
    handed_over = []

    def summarise(older):
        handed_over.extend(session.dump(older))
        return ["A summary."]

    compacted = json.dumps(session.dump(session.compact(stored["history"], summarise)))
    assert [compacted.count(text) for text in TEXTS] == [1, 1, 1, 1]
    assert handed_over
    assert not any(text in json.dumps(handed_over) for text in TEXTS)
    assert session.active == stored["active"]


@each_format
def test_an_edit_stays_held_back_until_its_text_is_delivered(skills, format):
    stored = read(f"{format}/edited")
    session = resume(skills, stored["state"])
    assert session.active == stored["active"]
    assert offered(session, format) == stored["tool_names"]
    assert use(session, format, "stock", "count").is_error
    added = added_by_prepare(session, stored["history"])
    assert [text for text in TEXTS if text in added] == ["Count the shelves twice."]
    assert use(session, format, "stock", "count").text == "12 teapots"


@each_format
def test_an_edit_made_since_the_state_was_stored_is_noticed(skills, format):
    stored = read(f"{format}/whole")
    manifest = skills / "stock/SKILL.md"
    manifest.write_bytes(manifest.read_bytes().replace(b"twice", b"three times"))
    session = resume(skills, stored["state"])
    assert use(session, format, "stock", "count").is_error
    assert "Count the shelves three times." in added_by_prepare(session, stored["history"])
    assert use(session, format, "stock", "count").text == "12 teapots"


@each_format
def test_a_waiting_call_runs_on_a_yes(skills, format):
    stored = read(f"{format}/paused")
    (call,) = stored["awaiting_approval"]
    answer = resume(skills, stored["state"]).call(call["name"], call["arguments"], approved=True)
    assert answer.text == "Refunded invoice 7"
    assert resume(skills, stored["state"]).call(call["name"], call["arguments"]).needs_approval


@pytest.mark.parametrize("style", ["timbal", "agentium"])
def test_a_conversation_keeps_its_style(skills, style):
    stored = read(f"styles/{style}")
    session = resume(skills, stored["state"])
    assert session.instructions() == stored["instructions"]
    assert offered(session, "openai-chat") == stored["tool_names"]
    assert session.prepare(stored["history"]) == stored["history"]
    assert session.call("invoice", {"number": 7}).text == "Invoice 7 in EUR"


def test_a_skill_whose_code_was_withheld_resumes_without_it(skills):
    stored = read("untrusted")
    session = Resolver(scopes=()).view(add=[skills]).session(state=stored["state"], locate=locate)
    assert session.active == ["billing"]
    assert session.prepare(stored["history"]) == stored["history"]
    assert offered(session, "openai-chat") == ["load_skill"]


class TestTheCommandLinesFiles:
    @pytest.fixture
    def user_folder(self, home):
        folder = home / ".config/skillhost"
        folder.mkdir(parents=True)
        return folder

    @pytest.fixture
    def skills(self, project):
        return shutil.copytree(RELEASED / "skills", project / ".agents/skills")

    @pytest.fixture
    def configs(self, skills, project, user_folder):
        shutil.copy(RELEASED / "config/user.toml", user_folder / "skillhost.toml")
        shutil.copy(RELEASED / "config/project.toml", project / "skillhost.toml")
        shutil.move(skills / "shipping", project / "team-skills/shipping")

    @pytest.fixture
    def trust_store(self, skills, user_folder):
        shutil.copy(RELEASED / "trust.json", user_folder)

    def enabled(self):
        return [skill.name for skill in Resolver(scopes=["user", "project"]).skills()]

    def trusted(self):
        resolver = Resolver(scopes=["project"])
        return [name for name in ("billing", "shipping", "stock") if resolver.is_trusted(resolver.get(name))]

    def test_configs_disable_skills_and_add_a_source(self, configs):
        assert self.enabled() == ["billing", "shipping", "stock"]
        assert codes(Resolver(scopes=["user", "project"], trust=True)) == []

    def test_an_edit_keeps_the_rest_of_each_config(self, configs):
        assert cli("enable", "tone", "sql-review").exit_code == 0
        assert cli("disable", "stock").exit_code == 0
        assert self.enabled() == ["billing", "shipping", "sql-review", "tone"]

    def test_only_the_trusted_skills_code_runs(self, trust_store):
        session = Resolver(scopes=["project"]).session(preload=["billing", "shipping"])
        assert session.call("invoice", {"number": 7}).text == "Invoice 7 in EUR"
        assert session.call("status").is_error
        assert self.trusted() == ["billing", "stock"]

    def test_an_edit_voids_stored_trust(self, trust_store, skills):
        (skills / "billing/references/terms.md").write_text("Refunds take a year.")
        assert self.trusted() == ["stock"]

    def test_trusting_and_revoking_keep_the_other_entries(self, trust_store):
        assert cli("trust", "shipping", "--yes").exit_code == 0
        assert cli("trust", "stock", "--revoke").exit_code == 0
        assert self.trusted() == ["billing", "shipping"]
