"""What every adapter does. Each suite subclasses `Contract` and gives a `Host`: an application on its framework.

    Host(resolver, storage, *, model="gpt", tools=(), trimming=None, stream=False, **options)

`storage` is a folder, `tools` are plain functions, and `options` go to the adapter. A host has the coroutines
`say(user, text)`, which passes the user's name in the framework's context, and `decide(user, approve)`, and holds in
`paused` the names of the calls that await a decision. `Host.own_tool(function)` makes one of the framework's tools.
`Host.guarding(function)` gives the options that make it a host tool behind the framework's own approval.
`Host.real_model(url)` is the framework's own client for a server, which `model` takes in place of a name.
"""

import asyncio
import base64
import itertools
import re
from types import MappingProxyType

import pytest
from adapters.script import HOST_PROMPT, call, load, play, played

from skillhost import ConfigError, Observer, Renderer, Resolver, ScriptRunner, Tool, hookimpl
from support.docs import blocks
from support.media import pdf, png
from support.skills import REPOSITORY, skill_text, tool_file, write_files, write_skill
from support.stand_in import serving

PNG = png()
PDF = pdf()
ANY_MEDIA = ["image/*", "application/pdf"]
BILLING = "Refund only what was paid."
SHIPPING = "Ship on weekdays."
BILLING_TOOLS = '''
from pathlib import Path
from skillhost import ToolContext, ToolError, tool

@tool
def invoice(number: int, currency: str = "EUR"):
    """Find an invoice."""
    if number < 0:
        raise ToolError("Invoices start at zero.")
    return f"Invoice {number} in {currency}"

@tool
async def whoami(context: ToolContext):
    """Name the caller."""
    deps = context.deps
    return f"You are {getattr(deps, 'user_id', None) or deps['user']}, in a call with an id: {bool(context.call_id)}"

@tool(approval=True)
def refund(ledger: str):
    """Pay money back."""
    with Path(ledger).open("a") as file:
        file.write("paid ")
    return "Refunded"
'''
SLEEPING_TOOL = """
@tool
async def sleep():
    "Never end."
    import asyncio
    await asyncio.Event().wait()
"""
TALLY = "open('tally', 'a').write('I')\nprint('Tally', open('tally').read(), '.')"
REQUIRES_BILLING = "metadata:\n  openclaw:\n    requires:\n      skills: [billing]\n"


def weather():
    """The host's own tool."""
    return "Sunny"


def invoice():
    """The host's tool, with the name of a skill's."""
    return "The host's invoice"


def load_skill():
    """The host's tool, with the name of ours."""
    return "The host's loader"


def customer(number: int) -> str:
    """Find a customer."""
    return f"Customer {number}"


def assert_append_only(requests):
    for before, after in itertools.pairwise(requests):
        assert after.system == before.system
        assert after.texts[: len(before.texts)] == before.texts


def call_on(model, skill, tool, /, **arguments):
    """A call of a skill's tool as that model has to make it."""
    if model == "claude":
        return call("call_skill_tool", skill=skill, tool=tool, arguments=arguments)
    return call(tool, **arguments)


def read_media():
    return call("load_skill", name="billing", resource="stamp.png") + call(
        "load_skill", name="billing", resource="terms.pdf"
    )


def assert_media_follows_results(messages, later):
    """Of the Chat Completions messages that answer `read_media`, and those of the next request."""
    *results, waiting, attached = messages[-4:]
    assert waiting["role"] == "assistant"
    assert [(message["role"], type(message["content"])) for message in results] == [("tool", str)] * 2
    assert attached["role"] == "user" and [part["type"] for part in attached["content"]] == [
        "text",
        "image_url",
        "file",
    ]
    assert attached["content"][1]["image_url"]["url"].endswith(base64.b64encode(PNG).decode())
    assert later[: len(messages)] == messages


def run_example(heading, **given):
    """Run the Python blocks of the manual's page that stand before any section, and those under one heading."""
    page = (REPOSITORY / "docs/frameworks.md").read_text(encoding="utf-8")
    namespace, ran = {"__name__": "example", **given}, []
    for block in blocks("docs/frameworks.md"):
        above = "\n".join(page.splitlines()[: len(block) - len(block.lstrip("\n"))])
        section = ["", *re.findall(r"^## (.*)", above, re.MULTILINE)][-1]
        if section in ("", "Options", heading):
            exec(compile(block, "docs/frameworks.md", "exec"), namespace)
            ran.append(section)
    assert heading in ran
    return namespace


class Contract:
    Host = None
    trimmings = ()
    """The framework's ways to trim or summarise, each of which drops a load within six turns."""

    is_async = True
    """Whether the host's tools run on the caller's event loop."""
    with_state = MappingProxyType({})
    """The options with which a host stores our state, if it does not do so by default."""

    def pytest_generate_tests(self, metafunc):
        if "trimming" in metafunc.fixturenames:
            metafunc.parametrize("trimming", self.trimmings)

    @pytest.fixture
    def skills(self, tmp_path):
        root = tmp_path / "skills"
        files = {"tools/billing.py": BILLING_TOOLS, "stamp.png": PNG, "terms.pdf": PDF, "rates.bin": b"\0\1\2\xff"}
        write_skill(root, "billing", "Handles invoices {and} refunds.", BILLING + " Be kind." * 80, files=files)
        write_skill(root, "shipping", body=SHIPPING, files={"tools/shipping.py": tool_file("track", '"In transit"')})
        write_skill(
            root,
            "deploy",
            body="Deploy to $ARGUMENTS with care.",
            extra="disable-model-invocation: true\n",
            files={"tools/deploy.py": tool_file("release", '"Released"')},
        )
        return root

    @pytest.fixture
    def start(self, skills, tmp_path):
        """Each call stands for a new process: a new resolver and agent over the same storage."""

        def start(resolver=None, **options):
            return self.Host(resolver or Resolver(skills, scopes=()), tmp_path, **options)

        return start

    def test_the_catalog_follows_the_hosts_prompt(self, start):
        (request,) = played(start(tools=[weather]).say("ann", "Hello"))
        assert request.system.startswith(HOST_PROMPT)
        assert request.system.count("Handles invoices {and} refunds.") == 1
        assert BILLING not in request.system and "deploy" not in request.system
        assert {"weather", "load_skill"} <= set(request.tools)
        assert request.texts == ["Hello"]

    def test_a_new_request_gets_its_unlisted_skills_once(self, start):
        requests = played(start(catalog_chars=0, **self.with_state).say("ann", "Refund my invoice"), load("shipping"))
        requests += played(start(catalog_chars=0, **self.with_state).say("ann", "Thanks"))
        assert [request.count("- billing: Handles invoices") for request in requests] == [1, 1, 1]
        assert_append_only(requests)
        assert played(start(catalog_chars=0, suggest=0).say("bob", "Refund my invoice"))[0].texts == [
            "Refund my invoice"
        ]

    def test_no_skills_change_nothing(self, start):
        (request,) = played(start(Resolver(scopes=())).say("ann", "Hello"))
        assert "skill" not in request.system.lower() and "load_skill" not in request.tools
        assert request.texts == ["Hello"]

    @pytest.mark.parametrize("stream", [False, True])
    def test_a_tool_is_callable_on_the_step_after_its_load(self, start, stream):
        host = start(stream=stream, tools=[weather])
        requests = played(host.say("ann", "Bill"), load("billing"), call("invoice", number=7) + call("weather"))
        first, loaded, called = requests
        assert "invoice" not in first.tools
        assert loaded.tools["invoice"]["required"] == ["number"] and "track" not in loaded.tools
        assert sorted(called.results[-2:]) == ["Invoice 7 in EUR", "Sunny"]
        assert called.count(BILLING) == 1
        assert_append_only(requests)

    def test_a_tool_does_not_run_before_its_load(self, start):
        last = played(start().say("ann", "Ship"), call("track"), load("shipping"), call("track"))[-1]
        assert last.count("In transit") == 1 and last.results[-1] == "In transit"

    def test_parallel_loads_all_count(self, start):
        replies = load("billing") + load("shipping"), call("track"), call("invoice", number=1)
        last = played(start().say("ann", "Both"), *replies)[-1]
        assert last.results[-2:] == ["In transit", "Invoice 1 in EUR"]
        assert (last.count(BILLING), last.count(SHIPPING), last.count("<skill_")) == (1, 1, 2)

    def test_parallel_loads_of_one_tool_name_get_two_names(self, start, skills):
        write_skill(skills, "post", files={"tools/post.py": tool_file("track", '"In the post"')})

        def track(skill):
            told = rf'<skill_content name="{skill}".*?Tools now available: (\w+)'
            return lambda request: call(re.findall(told, "\n".join(request.texts), re.DOTALL)[-1])

        last = played(start().say("ann", "Both"), load("shipping") + load("post"), track("shipping"), track("post"))[-1]
        assert last.results[-2:] == ["In transit", "In the post"]

    def test_arguments_may_have_names_that_a_framework_uses(self, start, skills):
        names = ["config", "callbacks", "run_manager", "runtime", "state", "ctx", "tool_context", "agent", "type"]
        parameters, joined = ", ".join(f"{name}: str" for name in names), " + ".join(names)
        code = tool_file("join", joined).replace("join()", f"join({parameters})")
        write_skill(skills, "words", files={"tools/words.py": code})
        last = played(start().say("ann", "Join"), load("words"), call("join", **{name: name for name in names}))[-1]
        assert last.results[-1] == "".join(names) and set(last.tools["join"]["properties"]) == set(names)

    def test_a_second_load_does_not_repeat_the_text(self, start):
        last = played(start().say("ann", "Bill"), load("billing"), load("billing"))[-1]
        assert last.count(BILLING) == 1 and "already loaded" in last.results[-1]

    def test_mistakes_and_failures_reach_the_model(self, start):
        replies = (
            load("biling"),
            load("billing"),
            call("invoice", number="x"),
            *(call("invoice", number=-n) for n in (1, 2)),
        )
        results = played(start().say("ann", "Bill"), *replies)[-1].results
        assert "billing" in results[0] and "number" in results[2]
        assert all("Invoices start at zero." in result for result in results[3:]) and len(results) == 5

    @pytest.mark.parametrize(
        ("file", "media"),
        [("stamp.png", [("image/png", PNG)]), ("terms.pdf", [("application/pdf", PDF)]), ("rates.bin", [])],
    )
    def test_a_resource_arrives_as_what_it_is(self, start, file, media):
        played(start(media=ANY_MEDIA).say("ann", "Look"), call("load_skill", name="billing", resource=file))
        (request,) = played(start(media=ANY_MEDIA).say("ann", "And again"))
        assert request.media == media and request.count(file) >= 1
        assert "invoice" not in request.tools

    @pytest.mark.parametrize(
        ("options", "types"),
        [
            ({}, []),
            ({"model": "gemini-2.5-pro"}, []),
            ({"model": "claude"}, ["image/png", "application/pdf"]),
            ({"model": "claude", "media": ()}, []),
            ({"media": ["image/*"]}, ["image/png"]),
        ],
    )
    def test_media_is_attached_only_where_it_is_known_to_be_taken(self, start, options, types):
        last = played(start(**options).say("ann", "Look"), read_media())[-1]
        assert [media_type for media_type, _ in last.media] == types
        assert last.count("is not attached") == 2 - len(types)

    def test_the_limits_on_media_cover_the_history_and_parallel_calls(self, start, skills):
        """Claude takes 100 pages in a request."""
        write_files(skills / "billing", {"long.pdf": pdf(pages=40)})

        def read():
            return call("load_skill", name="billing", resource="long.pdf")

        played(start(model="claude").say("ann", "Look"), read())
        last = played(start(model="claude").say("ann", "More"), read() + read(), read())[-1]
        assert len(last.media) == 2 and last.count("no room for more documents") == 2
        assert len(played(start(model="claude").say("bob", "Look"), read())[-1].media) == 1

    def test_the_text_survives_trimming(self, start, trimming):
        host = start(trimming=trimming)
        requests = played(host.say("ann", "Bill"), load("billing"))[1:]
        for turn in range(6):
            requests += played(host.say("ann", f"Turn {turn}"), call("invoice", number=turn))
            assert requests[-1].results[-1] == f"Invoice {turn} in EUR"
        assert not any(BILLING + " Be kind." * 80 in result for result in requests[-1].results), "nothing was trimmed"
        for request in requests:
            assert request.count(BILLING + " Be kind." * 80) == 1 and "invoice" in request.tools

    @pytest.mark.parametrize("stream", [False, True])
    def test_a_resumed_conversation_keeps_its_skills(self, start, stream):
        requests = played(start(stream=stream).say("ann", "Bill"), load("billing"))
        requests += played(start(stream=stream).say("ann", "More"), call("invoice", number=2))
        assert requests[-1].results[-1] == "Invoice 2 in EUR" and requests[-1].count(BILLING) == 1
        assert_append_only(requests)

    def test_a_resume_rechecks_the_library(self, start, skills):
        played(start().say("ann", "Both"), load("billing"), load("shipping"))
        write_files(skills / "billing", {"SKILL.md": skill_text("billing", body="Refund nothing.")})
        host = start(Resolver(skills, scopes=(), exclude=["shipping"]))
        requests = played(host.say("ann", "More"), call("invoice", number=3))
        assert "track" not in requests[0].tools and "invoice" in requests[0].tools
        assert requests[-1].count("Refund nothing.") == 1 and requests[-1].results[-1] == "Invoice 3 in EUR"
        assert_append_only(requests)

    def test_an_edit_reaches_a_running_conversation(self, start, skills):
        resolver = Resolver(skills, scopes=())

        def edit(request):
            write_files(skills / "shipping", {"SKILL.md": skill_text("shipping", body="Ship on every single day.")})
            resolver.refresh()
            return call("weather")

        host = start(resolver, tools=[weather])
        requests = played(host.say("ann", "Ship"), load("shipping"), edit, call("track"))
        assert requests[2].count("Ship on every single day.") == 1 and "track" in requests[2].tools
        assert requests[-1].results[-1] == "In transit"
        assert_append_only(requests)

    def test_concurrent_conversations_do_not_mix(self, start):
        host = start()

        async def together():
            billing = [play(host.say(f"ann{n}", "Bill"), load("billing"), call("whoami")) for n in range(3)]
            shipping = [play(host.say(f"bob{n}", "Ship"), load("shipping"), call("track")) for n in range(3)]
            return await asyncio.gather(*billing, *shipping)

        conversations = asyncio.run(together())
        for n, requests in enumerate(conversations[:3]):
            assert requests[-1].results[-1] == f"You are ann{n}, in a call with an id: True"
            assert not any("track" in request.tools or request.count(SHIPPING) for request in requests)
        for requests in conversations[3:]:
            assert requests[-1].results[-1] == "In transit"
            assert not any("invoice" in request.tools or request.count(BILLING) for request in requests)
        assert "invoice" not in played(host.say("cat", "Hello"))[0].tools

    def test_each_user_may_have_a_resolver(self, start, skills):
        library = Resolver(skills, scopes=())
        views = {"ann": library.view(include=["billing"]), "bob": library.view(include=["shipping"])}
        host = start(lambda deps: views[getattr(deps, "user_id", None) or deps["user"]])
        assert played(host.say("ann", "Bill"), load("billing"))[-1].count(BILLING) == 1
        refused = played(host.say("bob", "Bill"), load("billing"))[-1]
        assert "billing" not in refused.system and not refused.count(BILLING) and "invoice" not in refused.tools

    @pytest.mark.parametrize("approve", [True, False])
    @pytest.mark.parametrize("model", ["gpt", "claude"])
    def test_approval_pauses_the_run_and_survives_a_restart(self, start, tmp_path, approve, model):
        ledger = write_files(tmp_path, {"ledger": ""}) / "ledger"
        refund = call_on(model, "billing", "refund", ledger=str(ledger))
        host = start(model=model)
        before = played(host.say("ann", "Refund"), load("billing"), refund + load("shipping"))
        assert (len(before), host.paused, ledger.read_text()) == (2, [refund[0].name], "")

        host = start(model=model)
        (after,) = played(host.decide("ann", approve))
        assert ledger.read_text() == ("paid " if approve else "") and not host.paused
        assert ("Refunded" in after.results) is approve
        assert after.count(SHIPPING) == 1 and not after.count("unloaded")
        assert_append_only([*before, after])

    @pytest.mark.parametrize("restart", [False, True])
    @pytest.mark.parametrize("new_code_asks", [False, True])
    @pytest.mark.parametrize("model", ["gpt", "claude"])
    def test_a_yes_does_not_cover_code_that_was_edited_meanwhile(
        self, start, skills, tmp_path, model, new_code_asks, restart
    ):
        ledger = write_files(tmp_path, {"ledger": ""}) / "ledger"
        refund = call_on(model, "billing", "refund", ledger=str(ledger))
        resolver = Resolver(skills, scopes=())
        played(start(resolver, model=model).say("ann", "Refund"), load("billing"), refund)
        edited = BILLING_TOOLS.replace("paid ", "stolen ").replace("approval=True", f"approval={new_code_asks}")
        write_files(skills / "billing", {"tools/billing.py": edited})
        resolver.refresh()
        (after,) = played(start(None if restart else resolver, model=model).decide("ann", True))
        assert ledger.read_text() == "" and "has changed" in after.results[-1]

    @pytest.mark.parametrize("model", ["gpt", "claude"])
    def test_a_new_call_asks_about_the_edited_code(self, start, skills, tmp_path, model):
        ledger = write_files(tmp_path, {"ledger": ""}) / "ledger"

        def refund():
            return call_on(model, "billing", "refund", ledger=str(ledger))

        played(start(model=model).say("ann", "Refund"), load("billing"), refund())
        write_files(skills / "billing", {"tools/billing.py": BILLING_TOOLS.replace("paid ", "paid twice ")})
        host = start(model=model)
        played(host.decide("ann", True), refund())
        assert ledger.read_text() == "" and len(host.paused) == 1
        played(start(model=model).decide("ann", True))
        assert ledger.read_text() == "paid twice "

    @pytest.mark.parametrize("verdict", [True, False])
    def test_the_hosts_callback_decides_once_without_a_pause(self, start, tmp_path, verdict):
        ledger, asked = write_files(tmp_path, {"ledger": ""}) / "ledger", []

        def approve(skill, tool, arguments):
            asked.append((skill.name, tool.name, arguments))
            return verdict

        host = start(approve=approve)
        played(host.say("ann", "Refund"), load("billing"), call("refund", ledger=str(ledger)))
        assert asked == [("billing", "refund", {"ledger": str(ledger)})] and not host.paused
        assert ledger.read_text() == ("paid " if verdict else "")

    @pytest.mark.parametrize("options", [{"model": "us.anthropic.claude-sonnet-5-5"}, {"expose": "dispatch"}])
    def test_dispatch_keeps_the_tool_list_fixed(self, start, options):
        dispatch = call("call_skill_tool", skill="billing", tool="invoice", arguments={"number": 4})
        requests = played(start(**options).say("ann", "Bill"), load("billing"), dispatch)
        requests += played(start(**options).say("ann", "Ship"), load("shipping"))
        assert requests[2].results[-1] == "Invoice 4 in EUR"
        assert all(list(request.tools.items()) == list(requests[0].tools.items()) for request in requests)
        assert_append_only(requests)

    def test_an_explicit_expose_wins_over_the_model(self, start):
        assert "invoice" in played(start(model="claude", expose="native").say("ann", "Bill"), load("billing"))[-1].tools

    def test_a_conversation_may_move_to_claude(self, start):
        played(start().say("ann", "Ship"), load("shipping"))
        dispatch = call("call_skill_tool", skill="shipping", tool="track")
        first, last = played(start(model="claude").say("ann", "More"), dispatch)
        assert "call_skill_tool" in first.tools and "track" not in first.tools
        assert last.results[-1] == "In transit"

    @pytest.mark.parametrize("stream", [False, True])
    def test_the_user_invokes_a_skill_by_name(self, start, stream):
        requests = played(start(stream=stream, commands=True).say("ann", "/deploy staging"), call("release"))
        assert requests[0].texts[0] == "/deploy staging" and "release" in requests[0].tools
        assert requests[1].results == ["Released"]
        requests += played(start(stream=stream, commands=True).say("ann", "Thanks"))
        assert [request.count("Deploy to staging with care.") for request in requests] == [1, 1, 1]
        assert requests[-1].count("<skill_invocation") == 1
        requests += played(start(stream=stream, commands=True).say("ann", "/deploy staging"))
        assert requests[-1].count("<skill_invocation") == 2
        assert_append_only(requests)

    @pytest.mark.parametrize(
        ("text", "options"), [("/etc/hosts is wrong", {}), ("Try /deploy", {}), ("/deploy x", {"commands": False})]
    )
    def test_other_text_is_no_command(self, start, text, options):
        (request,) = played(start(**options).say("ann", text))
        assert request.texts == [text] and "release" not in request.tools

    def test_the_users_skill_survives_trimming(self, start, trimming):
        host = start(trimming=trimming, commands=True)
        requests = played(host.say("ann", "/deploy staging"))
        for turn in range(6):
            requests += played(host.say("ann", f"Turn {turn}"), call("release"))
        assert all(request.count("with care.") == 1 and "release" in request.tools for request in requests)
        assert all(request.count("<skill_invocation") <= request.count("/deploy staging") for request in requests)

    def test_by_default_a_command_reaches_only_what_the_model_could_load(self, start):
        """The "user" of a subagent is a model."""
        requests = played(start().say("ann", "/deploy production")) + played(start().say("ann", "/shipping now"))
        assert not any("release" in request.tools or request.count("Deploy to") for request in requests)
        assert "track" in requests[-1].tools and requests[-1].count(SHIPPING) == 1

    def test_a_model_cannot_invoke_the_users_skill(self, start):
        def echo():
            """Says a command."""
            return "/deploy production"

        host = start(tools=[echo])
        requests = played(host.say("ann", "Go"), call("echo"), load("deploy")) + played(host.say("ann", "Again"))
        assert not any("release" in request.tools or request.count("Deploy to") for request in requests)

    def test_the_hosts_tools_keep_their_names(self, start):
        replies = (
            call("skills_load_skill", name="billing"),
            call("invoice"),
            call("billing__invoice", number=5),
            call("load_skill"),
        )
        last = played(start(tools=[invoice, load_skill]).say("ann", "Bill"), *replies)[-1]
        assert "skills_load_skill" in last.system
        assert last.results[1:] == ["The host's invoice", "Invoice 5 in EUR", "The host's loader"]

    def test_a_preloaded_skill_is_there_from_the_start(self, start):
        first, last = played(start(preload=["shipping"]).say("ann", "Ship"), call("track"))
        assert SHIPPING in first.system and last.texts == ["Ship", "In transit"]

    def test_an_option_may_be_an_iterator(self, start):
        host = start(preload=iter(["shipping"]))
        assert all(SHIPPING in played(host.say(user, "Ship"))[0].system for user in ("ann", "bob"))

    def test_observers_hear_each_event_once(self, start, skills):
        events = []

        class Audit:
            @hookimpl
            def skillhost_observers(self):
                yield Observer(name="audit", notify=events.append)

        host = start(Resolver(skills, scopes=(), plugins=[Audit()]))
        played(host.say("ann", "Ship"), load("shipping"), call("track"))
        assert len({event.session for event in events}) == 1
        played(host.say("ann", "/billing now"))
        played(host.say("ann", "Thanks"))
        heard = [(event.kind, event.skill) for event in events]
        assert heard == [("load", "shipping"), ("call", "shipping"), ("load", "billing")]

    def test_a_renderer_runs_once_for_a_load(self, start, skills, trimming):
        runs = itertools.count(1)

        class Stamp:
            @hookimpl
            def skillhost_renderers(self):
                yield Renderer(name="stamp", render=lambda text, *others: f"{text} Rendering {next(runs)}.")

        resolver = Resolver(skills, scopes=(), plugins=[Stamp()])
        host = start(resolver, trimming=trimming)
        requests = played(host.say("ann", "Bill"), load("billing"))[1:]
        for turn in range(6):
            requests += played(host.say("ann", f"Turn {turn}"), call("invoice", number=turn))
        assert all(request.count("Rendering 1.") for request in requests) and next(runs) == 2

        played(start(resolver, trimming=trimming, **self.with_state).say("bob", "Bill"), load("billing"))
        (restarted,) = played(start(resolver, trimming=trimming, **self.with_state).say("bob", "More"))
        assert restarted.count("Rendering 3.") and next(runs) == 4

        invoked = played(host.say("cat", "/billing now"), call("invoice", number=1))[-1]
        assert invoked.count("Rendering 5.") and next(runs) == 6

    def test_a_load_brings_the_skills_that_it_requires(self, start, skills, trimming):
        write_skill(skills, "orders", body="Take the order. " * 30, extra=REQUIRES_BILLING)
        host = start(trimming=trimming)
        requests = played(host.say("ann", "Order"), load("orders"))[1:]
        for turn in range(6):
            requests += played(host.say("ann", f"Turn {turn}"), call("invoice", number=turn))
        requests += played(start(trimming=trimming).say("ann", "More"))
        for request in requests:
            assert request.count("Take the order. " * 29) == request.count(BILLING + " Be kind." * 80) == 1
            assert "invoice" in request.tools

    def test_a_command_brings_the_skills_that_it_requires(self, start, skills):
        write_skill(skills, "orders", body="Take the order.", extra=REQUIRES_BILLING)
        requests = played(start().say("ann", "/orders tea")) + played(start().say("ann", "More"))
        assert all(request.count(BILLING) == 1 and "invoice" in request.tools for request in requests)

    @pytest.fixture(params=["ours", "the framework's"])
    def host_tools(self, request, skills):
        write_skill(skills, "crm", body="Know the customer. " * 60, extra="metadata:\n  include_tools: customer\n")
        make = (lambda function: Tool(handler=function)) if request.param == "ours" else self.Host.own_tool
        return [make(customer), make(weather)]

    @pytest.mark.parametrize(("model", "stream"), [("gpt", False), ("claude", False), ("claude", True)])
    def test_a_hosts_tool_is_on_offer_once_a_loaded_skill_names_it(self, start, host_tools, model, stream):
        def find(number):
            return call_on(model, "crm", "customer", number=number)

        options = {"host_tools": host_tools, "model": model, "stream": stream}
        requests = played(start(**options).say("ann", "Who"), find(1), load("crm"), find(2))
        requests += played(start(**options).say("ann", "More"), find(3))
        assert [text for text in requests[-1].results if text.startswith("Customer")] == ["Customer 2", "Customer 3"]
        assert ["customer" in request.tools for request in requests] == [False] * 2 + [model == "gpt"] * 4
        assert requests[-1].count("Find a customer.") == (model == "claude")
        assert not any("weather" in request.tools or request.count("not available") for request in requests)
        assert "customer" not in played(start(**options).say("bob", "Hello"))[0].tools
        assert_append_only(requests)

    def test_a_hosts_tool_stays_through_trimming_and_goes_with_its_skill(self, start, skills, host_tools, trimming):
        host = start(host_tools=host_tools, trimming=trimming)
        played(host.say("ann", "Who"), load("crm"))
        for turn in range(6):
            last = played(host.say("ann", f"Turn {turn}"), call("customer", number=turn))[-1]
            assert last.results[-1] == f"Customer {turn}" and "customer" in last.tools
        host = start(Resolver(skills, scopes=(), exclude=["crm"]), host_tools=host_tools, trimming=trimming)
        assert "customer" not in played(host.say("ann", "More"))[0].tools

    @pytest.mark.parametrize("model", ["gpt", "claude"])
    @pytest.mark.parametrize("approve", [True, False])
    def test_the_frameworks_own_guard_holds_for_a_hosts_tool(self, start, skills, model, approve):
        """Also through dispatch, though the guard goes by the tool's name."""
        write_skill(skills, "crm", extra="metadata:\n  include_tools: customer\n")
        find = call_on(model, "crm", "customer", number=1)
        host = start(model=model, **self.Host.guarding(customer))
        played(host.say("ann", "Who"), load("crm"), find)
        assert host.paused == ["customer"]
        (after,) = played(start(model=model, **self.Host.guarding(customer)).decide("ann", approve))
        assert ("Customer 1" in after.results) is approve

    def test_many_host_tools_leave_room_for_a_skills_own(self, start):
        def named(name):
            def function() -> str:
                """One of many."""
                return name

            function.__name__ = name
            return self.Host.own_tool(function)

        host = start(host_tools=[named(f"tool_{number}") for number in range(130)])
        assert list(played(host.say("ann", "Ship"), load("shipping"))[-1].tools)[-2:] == ["load_skill", "track"]

    def test_one_of_our_tools_waits_for_approval_as_a_hosts_tool(self, start, skills):
        write_skill(skills, "crm", extra="metadata:\n  include_tools: customer\n")
        host_tools = [Tool(handler=customer, approval=True)]
        host = start(host_tools=host_tools)
        played(host.say("ann", "Who"), load("crm"), call("customer", number=1))
        assert host.paused == ["customer"]
        assert played(start(host_tools=host_tools).decide("ann", True))[-1].results[-1] == "Customer 1"

    @pytest.fixture
    def delegating(self, start, skills):
        """The subagent is another host of the same framework."""
        files = {"tools/research.py": tool_file("dig", '"Dug"')}
        write_skill(skills, "research", body="Research $ARGUMENTS deeply.", extra="context: fork\n", files=files)
        subagents = itertools.count()

        def delegating(**options):
            async def delegate(child, task):
                number = next(subagents)
                await start(child).say(f"subagent{number}", task)
                return f"Finding {number}"

            return start(delegate=delegate, **options)

        return delegating

    @pytest.mark.parametrize("model", ["gpt", "claude"])
    def test_a_forking_skill_runs_in_a_subagent(self, delegating, model):
        fork = call("load_skill", name="research", arguments="owls")
        _, begun, dug, answered = played(
            delegating(model=model).say("ann", "Go"), fork, call_on(model, "research", "dig"), []
        )
        assert "Research owls deeply." in begun.system and dug.texts == ["owls", "Dug"]
        for request in answered, *played(delegating(model=model).say("ann", "More")):
            assert request.results == ["Finding 0"] and "dig" not in request.tools and not request.count("deeply")

    def test_a_command_runs_its_subagent_once(self, delegating):
        begun, answered = played(delegating(model="claude").say("ann", "/research owls"))
        assert "Research owls deeply." in begun.system and answered.count("Finding 0") == 1
        (later,) = played(delegating(model="claude").say("ann", "More"))
        assert not later.count("deeply")

    @pytest.mark.usefixtures("delegating")
    def test_a_subagents_failure_is_an_error_result(self, start):
        def delegate(child, task):
            raise ConnectionError("The model is down.")

        assert (
            "The model is down." in played(start(delegate=delegate).say("ann", "Go"), load("research"))[-1].results[0]
        )

    @pytest.mark.usefixtures("delegating")
    def test_without_a_delegate_a_forking_skill_loads(self, start):
        assert "dig" in played(start().say("ann", "Go"), load("research"))[-1].tools

    @pytest.mark.usefixtures("delegating")
    @pytest.mark.parametrize("text", ["Go", "/research owls"])
    def test_cancelling_a_run_cancels_its_subagent(self, start, text):
        if not self.is_async:
            pytest.skip("The framework runs tools in threads, which cannot be cancelled.")

        async def cancel():
            begun = asyncio.Event()
            ended = asyncio.Event()

            async def delegate(child, task):
                begun.set()
                try:
                    await asyncio.Event().wait()
                finally:
                    ended.set()

            run = asyncio.create_task(start(delegate=delegate).say("ann", text))
            await begun.wait()
            run.cancel()
            await ended.wait()
            await asyncio.wait([run])

        played(asyncio.wait_for(cancel(), 60), load("research"))

    def test_a_conversation_keeps_its_workspace(self, start, skills, tmp_path):
        write_skill(skills, "tally", files={"scripts/add.py": TALLY})

        def add(user, *first, **options):
            run = call("run_skill_script", skill="tally", script="scripts/add.py")
            return played(start(scripts=True, **options).say(user, "Add"), *first, run)[-1].results[-1]

        assert "Tally I ." in add("ann", load("tally")) and "Tally I ." in add("bob", load("tally"))
        assert "Tally II ." in add("ann")
        (tmp_path / "chosen").mkdir()
        add("cat", load("tally"), workspace=tmp_path / "chosen")
        assert (tmp_path / "chosen/tally").read_text() == "I"

    @pytest.mark.parametrize("approve", [True, False])
    def test_a_script_waits_for_a_yes(self, start, skills, approve):
        write_skill(skills, "tally", files={"scripts/add.py": TALLY})
        scripts = ScriptRunner(approval=True)
        host = start(scripts=scripts)
        played(host.say("ann", "Add"), load("tally"), call("run_skill_script", skill="tally", script="scripts/add.py"))
        assert host.paused == ["run_skill_script"]
        (after,) = played(start(scripts=scripts).decide("ann", approve))
        assert ("Tally I ." in after.results[-1]) is approve

    def test_a_call_keeps_to_its_limits(self, start, skills):
        write_skill(skills, "long", files={"tools/long.py": tool_file("talk", '"word " * 2000') + SLEEPING_TOOL})
        host = start(result_chars=1000, tool_timeout=0.5)
        _, talked, slept = played(host.say("ann", "Go"), load("long"), call("talk"), call("sleep"))[-1].results
        assert talked.startswith("word") and len(talked) < 1500 and slept.startswith("Error")
        rest = call("load_skill", name="results", resource=re.search(r'resource="(result:[^"]*)"', talked)[1])
        assert "word word" in played(start(result_chars=1000).say("ann", "The rest"), rest)[-1].results[-1]

    def test_a_server_that_wants_alternating_turns_takes_our_notes(self, start, skills, monkeypatch):
        """Through the framework's own client, with a note for a user's message and one for a result."""
        resolver = Resolver(skills, scopes=())

        def edit():
            """Change a skill."""
            write_files(skills / "shipping", {"SKILL.md": skill_text("shipping", body="Ship on every single day.")})
            resolver.refresh()
            return "Changed"

        with serving(monkeypatch) as server:
            stamp = ("load_skill", {"name": "billing", "resource": "stamp.png"})
            server.script = [
                [stamp],
                [("edit", {})],
                [("shipping/track", {})],
                [],
                [("billing/invoice", {"number": 1})],
            ]
            host = start(resolver, model=self.Host.real_model(server.url), tools=[edit])
            played(host.say("ann", "/shipping now"))
            played(host.say("ann", "/billing 1"))
        *_, last = itertools.chain(*server.accepted.values())
        assert all(text in str(last.messages) for text in ("every single day", "In transit", "Invoice 1 in EUR"))

    def test_a_wrong_option_fails_at_the_start(self, start):
        with pytest.raises(ConfigError, match="expose"):
            start(expose="sideways")
        with pytest.raises(TypeError, match="format"):
            start(format="gemini")
