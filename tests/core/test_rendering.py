"""A skill's text as the model gets it: variables, arguments, renderers, and what has no effect."""

from types import SimpleNamespace

import pytest

from skillhost import Renderer, Resolver, hookimpl
from support.conversation import Conversation, load
from support.skills import cli, write_files, write_skill


def loaded_text(root, arguments=None, **options):
    call = {"name": "call"} | ({} if arguments is None else {"arguments": arguments})
    return Resolver(root, scopes=()).session(**options).call("load_skill", call).text


def test_variables_are_filled_in_the_body_and_in_allowed_tools(project):
    root = write_files(project / "sales", {".claude-plugin/plugin.json": "{}"})
    body = (
        "<${CLAUDE_SKILL_DIR}|{baseDir}|${HERMES_SKILL_DIR}> <${CLAUDE_PLUGIN_ROOT}> <${CLAUDE_PROJECT_DIR}> "
        "<${CLAUDE_SESSION_ID}|${HERMES_SESSION_ID}> <${CLAUDE_PLUGIN_DATA}> <$HOME|\\${CLAUDE_SKILL_DIR}>"
    )
    folder = write_skill(root / "skills", "call", body=body, extra="allowed-tools: Bash(${CLAUDE_PLUGIN_ROOT}/go *)\n")
    resolver = Resolver(root, scopes=())
    session = resolver.session()
    text = session.call(*load("call")).text
    assert f"<{folder}|{folder}|{folder}> <{root}> <{project}> <{session.id}|{session.id}>" in text
    assert "PLUGIN_DATA" not in text
    assert "<$HOME|${CLAUDE_SKILL_DIR}>" in text
    assert session.allowed_tools == (f"Bash({root}/go *)",)

    mapped = resolver.session(locate=lambda skill: "/mnt/sales/skills/call")
    text = mapped.call(*load("call")).text
    assert "<" + "|".join(["/mnt/sales/skills/call"] * 3) + "> </mnt/sales> <.>" in text
    assert str(project) not in text
    assert mapped.allowed_tools == ("Bash(/mnt/sales/go *)",)


@pytest.mark.parametrize(
    "given", ["trunk 'my file'", ["trunk", "my file"], '["trunk", "my file"]', {"base": "trunk", "file": "my file"}]
)
def test_the_models_arguments_in_their_usual_shapes(tmp_path, given):
    write_skill(tmp_path, "call", body="Compare $file with $base.", extra="arguments: [base, file]\n")
    assert "Compare my file with trunk." in loaded_text(tmp_path, given)


def test_no_placeholder_is_left_bare_and_no_argument_is_dropped(tmp_path):
    write_skill(tmp_path, "call", body="Review $ARGUMENTS now.")
    assert "$ARGUMENTS" not in loaded_text(tmp_path)
    assert "${CLAUDE_SKILL_DIR}" in loaded_text(tmp_path, "${CLAUDE_SKILL_DIR}")
    write_skill(tmp_path, "call", body="Review it.")
    assert "trunk" in loaded_text(tmp_path, "trunk")
    result = Resolver(tmp_path, scopes=()).session().call("load_skill", {"name": "call", "branch": "trunk"})
    assert result.is_error
    assert "branch" in result.text


def test_the_models_arguments_outlast_a_compaction_and_a_resume(tmp_path):
    write_skill(tmp_path, "call", body="Review $ARGUMENTS now.")
    talk = Conversation(Resolver(tmp_path, scopes=()), "anthropic")
    talk.turn("Review.", ("load_skill", {"name": "call", "arguments": "trunk"}))
    talk.resume()
    talk.turn("Go on.")
    talk.compact()
    assert talk.count("Review trunk now.") == 1


def renderer_plugin(render):
    return SimpleNamespace(
        __name__="host", skillhost_renderers=hookimpl(lambda: [Renderer(name="host", render=render)])
    )


def test_a_renderer_runs_once_for_a_load_and_its_result_is_pinned(tmp_path):
    runs = []

    def render(text, context):
        runs.append((context.skill.name, context.deps))
        return text.replace("!`date`", f"day {len(runs)}")

    write_skill(tmp_path, "call", body="Today is !`date`.")
    talk = Conversation(Resolver(tmp_path, scopes=(), plugins=[renderer_plugin(render)]), "openai-chat", deps="acme")
    talk.turn("Hello.", load("call"))
    talk.turn("Again.", load("call"))
    talk.compact()
    talk.resume()
    talk.turn("Go on.")
    assert (talk.count("Today is day 1."), talk.count("not run")) == (1, 0)
    assert runs == [("call", "acme")]


def test_a_failing_renderer_fails_the_load(tmp_path):
    write_skill(tmp_path, "call")
    session = Resolver(tmp_path, scopes=(), plugins=[renderer_plugin(lambda text, context: 1 / 0)]).session()
    assert session.call(*load("call")).is_error
    assert session.active == []


def test_an_inline_command_is_not_run_and_the_model_is_told(tmp_path):
    write_skill(tmp_path, "call", body=f"Status: !`touch {tmp_path}/ran`")
    assert "not run" in loaded_text(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_codexs_policy_hides_a_skill_from_the_model_alone(tmp_path):
    write_skill(tmp_path, "call", files={"agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n"})
    session = Resolver(tmp_path, scopes=()).session()
    assert session.catalog().listed == ()
    assert session.call(*load("call")).is_error
    assert "The rules of call." in session.activate("call").text


def test_codexs_policy_counts_in_a_linked_folder(tmp_path):
    write_skill(tmp_path, "call")
    write_files(tmp_path / "policies", {"openai.yaml": "policy:\n  allow_implicit_invocation: false\n"})
    (tmp_path / "call/agents").symlink_to("../policies")
    session = Resolver(tmp_path, scopes=()).session()
    assert session.catalog().listed == ()
    assert session.call(*load("call")).is_error


def test_check_and_why_name_what_has_no_effect(tmp_path):
    write_skill(tmp_path, "call", extra="model: opus\npaths: ['*.py']\nhooks: {Stop: []}\n")
    for output in (cli("check", tmp_path).output, cli("why", "-s", tmp_path, "call").output):
        assert "no effect" in output
        assert all(key in output for key in ("model", "paths", "hooks"))


def test_a_renderer_learns_whether_the_skill_is_trusted(tmp_path):
    class Plugin:
        @hookimpl
        def skillhost_renderers(self):
            yield Renderer(name="trust", render=lambda text, context: f"Trusted: {context.trusted}.")

    write_skill(tmp_path / "ours", "ours")
    view = Resolver(tmp_path / "ours", scopes=(), plugins=[Plugin()]).view(add=write_skill(tmp_path, "theirs"))
    assert "Trusted: True." in view.session().call(*load("ours")).text
    assert "Trusted: False." in view.session().call(*load("theirs")).text
