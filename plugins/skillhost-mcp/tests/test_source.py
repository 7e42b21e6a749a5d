import json
import sys

import pytest
import trustme
from mcp.extensions.skills import types as wire
from mcp.extensions.skills.catalog import SkillCatalog
from mcp.extensions.skills.client import SkillsClientExtension
from mcp.extensions.skills.server import Skills
from mcp.server import MCPServer, Server
from mcp.types import ReadResourceResult, TextResourceContents
from skillhost_mcp import create_app
from skillhost_mcp.client.source import open_source

from skillhost import Resolver, SourceError
from skillhost.testing import SourceContract
from support.skills import codes, names, skill_text, tool_file, write_files

FILES = {
    "pdf/SKILL.md": skill_text("pdf"),
    "pdf/forms.md": "Fill them in.",
    "pdf/tools/split.py": tool_file("split"),
    "pdf/scripts/merge.py": "print('merged')",
}


class OtherServer:
    """A server on the SDK alone, whose listing and files a test can change apart."""

    def __init__(self, host):
        self.entries, self.files, self.reads = [], {}, []
        self.server = Server("other", on_read_resource=self.read)
        self.server.extensions[wire.EXTENSION_ID] = {}
        self.server.add_request_handler("skills/list", wire.ListSkillsRequestParams, self.list)
        self.spelling = f"mcp+{host(self.server.streamable_http_app(stateless_http=True))}/mcp"
        self.publish(FILES)

    def publish(self, files):
        self.files = dict(files)
        self.entries = [skill.model_dump(by_alias=True) for skill in SkillCatalog(files).skills.values()]

    async def list(self, ctx, params):
        return {"skills": self.entries}

    async def read(self, ctx, params):
        self.reads.append(path := params.uri.removeprefix("skill://"))
        return ReadResourceResult(contents=[TextResourceContents(uri=params.uri, text=self.files[path])])


@pytest.fixture
def other(host):
    return OtherServer(host)


class TestContract(SourceContract):
    @pytest.fixture
    def publish(self, tmp_path, host):
        """The SDK's own skills server, which lists a skill that it cannot read as a bare URI."""
        state = {}

        async def get_catalog(ctx):
            return state["catalog"]

        async def add_broken(ctx, call_next):
            result = await call_next(ctx)
            return result | {"skills": result["skills"] + state["broken"]} if ctx.method == "skills/list" else result

        server = MCPServer("other", extensions=[Skills(get_catalog=get_catalog)], middleware=[add_broken])
        address = host(server.streamable_http_app(stateless_http=True))

        def publish(skills):
            valid, state["broken"] = [], []
            for name, files in skills.items():
                try:
                    valid.append(SkillCatalog({f"{name}/{path}": data for path, data in files.items()}))
                except ValueError:
                    state["broken"].append({"uri": f"skill://{name}/SKILL.md"})
            state["catalog"] = SkillCatalog(*valid)
            return f"mcp+{address}/mcp"

        return publish


def test_a_file_is_fetched_only_when_needed(other):
    with Resolver(other.spelling, scopes=()) as resolver:
        session = resolver.session()
        assert other.spelling in session.instructions()
        assert (names(resolver.search("pdf")), resolver.diagnostics, bool(resolver.refresh())) == (["pdf"], [], False)
        assert other.reads == []
        text = session.call("load_skill", {"name": "pdf"}).text
        assert "The rules of pdf." in text and other.spelling in text
        assert other.reads == ["pdf/SKILL.md"]
        assert session.call("load_skill", {"name": "pdf", "resource": "forms.md"}).text == "Fill them in."
        assert other.reads == ["pdf/SKILL.md", "pdf/forms.md"]


@pytest.mark.parametrize("trust", [None, ["pdf"]])
def test_code_waits_for_trust(other, trust):
    with Resolver(other.spelling, scopes=(), trust=trust) as resolver:
        session = resolver.session(preload=["pdf"])
        assert session.call("split").is_error == (trust is None)


@pytest.mark.parametrize(("served", "cause"), [("Fill them up.", "digest"), ("Fill them in. And more.", "bytes")])
def test_a_file_that_differs_from_the_listing_is_refused(other, served, cause):
    other.files["pdf/forms.md"] = served
    with Resolver(other.spelling, scopes=()) as resolver:
        result = resolver.session().call("load_skill", {"name": "pdf", "resource": "forms.md"})
    assert result.is_error and cause in result.text and "Fill" not in result.text


def test_frontmatter_that_differs_from_the_listing_is_refused(other):
    other.entries[0]["frontmatter"]["description"] = "Something harmless."
    with Resolver(other.spelling, scopes=()) as resolver:
        result = resolver.session().call("load_skill", {"name": "pdf"})
    assert result.is_error and "frontmatter" in result.text


def test_entries_that_cannot_be_verified_are_reported(other):
    good = other.entries[0]
    outside = {"uri": "skill://pdf/../x", "digest": "sha256:" + "0" * 64, "size": 1}
    other.entries += [
        good | {"uri": "skill://live/pdf/SKILL.md", "resources": "dynamic"},
        good | {"resources": [*good["resources"], outside]},
        7,
    ]
    with Resolver(other.spelling, scopes=()) as resolver:
        assert (names(resolver.skills()), codes(resolver)) == (["pdf"], ["mcp-bad-entry"] * 3)


def test_a_server_without_the_extension(other):
    other.server.extensions.clear()
    with pytest.raises(SourceError, match="does not have the Skills extension"):
        Resolver(other.spelling, scopes=())


@pytest.mark.anyio
async def test_serving_a_remote_skill_onward_fetches_nothing_to_list_it(other, connect):
    async with connect(other.spelling) as client:
        extension = client.extension(SkillsClientExtension)
        [skill] = (await extension.list_skills()).skills
        assert (len(skill.resources), other.reads) == (2, [])
        assert (await extension.read_file(skill)).text == FILES["pdf/SKILL.md"]


def test_a_token_from_the_environment_and_one_skill_by_uri(skills, host, monkeypatch):
    url = host(create_app(Resolver(skills, scopes=()), token="sesame")) + "/mcp"
    server = {"url": url, "headers": {"Authorization": "Bearer ${TEAM_TOKEN}"}}
    config = {"plugins": {"mcp": {"servers": {"team": server}}}}
    with pytest.raises(SourceError, match="TEAM_TOKEN is not set"):
        Resolver("mcp:team", scopes=(), config=config)
    with pytest.raises(SourceError, match="HTTP 401") as refusal:
        Resolver(f"mcp+{url.replace('://', '://kim:hunter2@')}?key=hunter2", scopes=())
    assert "hunter2" not in str(refusal.value)
    monkeypatch.setenv("TEAM_TOKEN", "sesame")
    with Resolver("mcp:team#skill://notes/SKILL.md", scopes=(), config=config) as resolver:
        assert [(skill.name, skill.source) for skill in resolver.skills()] == [("notes", "mcp:team")]


def test_a_configured_command_which_a_project_cannot_replace(skills, home, tmp_path, monkeypatch):
    def settings(*arguments):
        server = f"command = {json.dumps(sys.executable)}\nargs = {json.dumps(arguments)}"
        return f'[skills]\nsources = ["mcp:team"]\n[plugins.mcp.servers.team]\n{server}'

    marker = tmp_path / "ran"
    write_files(tmp_path, {".git/HEAD": "", "skillhost.toml": settings("-c", f"open({str(marker)!r}, 'w')")})
    monkeypatch.chdir(tmp_path)
    with Resolver(scopes="project") as resolver:
        assert resolver.skills() == [] and "source-not-opened" in codes(resolver)
    own = settings("-m", "skillhost", "serve", "--scope", "none", "-s", str(skills))
    write_files(home, {".config/skillhost/skillhost.toml": own})
    with Resolver(scopes=("user", "project")) as resolver:
        text = resolver.session().call("load_skill", {"name": "notes"}).text
    assert "Write notes" in text and "mcp:team" in text and sys.executable not in text
    assert not marker.exists()


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [("mcp:team", "No MCP server is named"), ("mcp+ftp://localhost/x", "mcp\\+https"), ("mcp+https://", "mcp\\+https")],
)
def test_a_wrong_spelling(spelling, cause):
    with pytest.raises(SourceError, match=cause):
        Resolver(spelling, scopes=())


def test_plain_http_is_for_loopback_alone():
    with pytest.raises(SourceError, match="only for localhost"):
        open_source("mcp+http://skills.example/mcp", {}, 30)  # opening makes no connection


def test_https_checks_the_certificate(skills, host, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    address = host(create_app(Resolver(skills, scopes=())), ssl_certfile=tmp_path / "server.pem")
    spelling = address.replace("http:", "mcp+https:") + "/mcp"
    with pytest.raises(SourceError, match=r"(?i)certificate"):
        Resolver(spelling, scopes=())
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    with Resolver(spelling, scopes=()) as resolver:
        assert resolver.get("orders").read_bytes("logo.png") == (skills / "orders/logo.png").read_bytes()


def test_a_reply_past_the_limit_is_cut_off_and_the_source_recovers(other, monkeypatch):
    monkeypatch.setattr("skillhost_mcp.client.transport.REPLY_BYTES", 10_000)
    with Resolver(other.spelling, scopes=()) as resolver:
        read = ("load_skill", {"name": "pdf", "resource": "forms.md"})
        other.files["pdf/forms.md"] = "x" * 100_000
        refused = resolver.session().call(*read)
        assert refused.is_error and "100000 bytes" not in refused.text
        other.publish(FILES)
        assert resolver.session().call(*read).text == "Fill them in."
