import base64
import json

import pytest

from skillhost import Resolver, SourceError
from support.skills import cli, codes, names, write_files

from .servers import Repository, flat, git_server, library, skill, stall, status


def bodies(source):
    return {found.name: found.body.strip() for found in Resolver(source, scopes=()).skills()}


MAIN = {"alpha": "main", "beta": "main", "outer": "main"}


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ("git+https://github.com/acme/skills.git", MAIN),
        ("git+https://github.com/acme/skills.git@v1#egg=x&subdirectory=skills", {"alpha": "v1"}),
        ("git+ssh://git@github.com/acme/skills@feature/x#subdirectory=/skills/", {"alpha": "feature"}),
        ("git@github.com:acme/skills.git#v1", {"alpha": "v1"}),
        ("github:acme/skills", MAIN),
        ("github:acme/skills/skills/beta", {"beta": "main"}),
        ("github:acme/skills@beta", {"beta": "main"}),
        ("github:acme/skills#feature/x@alpha", {"alpha": "feature"}),
        ("github:acme/skills#exclude=alpha&exclude=outer", {"beta": "main"}),
        ("gitlab:acme/skills#v1", {"alpha": "v1"}),
        (" https://github.com/acme/skills/?tab=readme-ov-file#readme\n", MAIN),
        ("https://github.com/acme/skills/tree/v1", {"alpha": "v1"}),
        ("https://github.com/acme/skills/tree/feature/x/skills/alpha", {"alpha": "feature"}),
        ("https://github.com/acme/skills/blob/main/skills/beta/SKILL.md#usage", {"beta": "main"}),
        ("https://gitlab.com/acme/skills", MAIN),
        ("https://gitlab.com/acme/skills/-/tree/feature/x/skills?ref_type=heads", {"alpha": "feature"}),
        ("https://dev.azure.com/acme/team/_git/skills?path=/skills&version=GTv1", {"alpha": "v1"}),
    ],
)
def test_spellings(repository, forges, spelling, expected):
    repository.publish(library(alpha="v1"))
    repository.git("tag", "--annotate", "--message=One", "v1")
    repository.publish(library(alpha="feature"))
    repository.git("branch", "feature/x")
    repository.commit(flat(library(alpha="main", beta="main"), "skills/") | flat(library(outer="main")))
    assert bodies(spelling) == expected


@pytest.mark.parametrize(
    ("suffix", "message"),
    [
        ("@nowhere", "no branch or tag 'nowhere'"),
        ("@abcdef12", "no branch, tag or commit"),
        ("@--upload-pack=false", "not the name of a git branch"),
        ("#subdirectory=nowhere", "no folder 'nowhere'"),
        ("#subdirectory=../other", "leads out"),
        ("#subdir=skills", "subdirectory=PATH"),
        ("-missing", "does not appear to be a git repository"),
    ],
)
def test_mistakes_are_named(repository, suffix, message):
    repository.publish(library("alpha"))
    with pytest.raises(SourceError, match=message):
        Resolver(repository.url + suffix)


@pytest.mark.parametrize("length", [8, 40])
def test_a_commit_behind_the_tip(repository, length):
    commit = repository.publish(library(alpha="old"))
    repository.publish(library(alpha="new"))
    assert bodies(f"{repository.url}@{commit[:length]}") == {"alpha": "old"}


def test_a_sha256_repository(tmp_path):
    repository = Repository(tmp_path / "modern", "--object-format=sha256")
    repository.publish(library(alpha="text"))
    assert bodies(repository.url) == {"alpha": "text"}


def test_a_repository_that_is_one_skill(repository):
    repository.commit(skill("alpha", files={"notes.md": "Notes."}))
    resolver = Resolver(repository.url, scopes=())
    assert (resolver.get("alpha").files(), codes(resolver)) == (["notes.md"], [])


def test_a_marketplace_names_and_limits_its_skills(repository):
    market = {"name": "acme", "plugins": [{"name": "docs", "source": "./", "skills": ["./skills/alpha"]}]}
    repository.commit(
        flat(library("alpha", "beta"), "skills/") | {".claude-plugin/marketplace.json": json.dumps(market)}
    )
    assert [found.qualified_name for found in Resolver(repository.url, scopes=()).skills()] == ["docs:alpha"]


def test_history_is_not_fetched(repository):
    first = repository.publish(library(alpha="old"))
    repository.publish(library("beta"))
    repository.publish(library(alpha="new"))
    lost = repository.git("rev-parse", f"{first}:skills/alpha/SKILL.md")
    (loose := repository.folder / ".git" / "objects" / lost[:2] / lost[2:]).chmod(0o600)
    loose.unlink()
    assert bodies(repository.url) == {"alpha": "new"}


def test_no_hook_filter_or_line_end_rule_applies(repository, tmp_path):
    files = {"data.csv": b"a\nb\n", ".gitattributes": b"* text eol=crlf filter=mark"}
    repository.publish({"alpha": skill("alpha", files=files)})
    marker = tmp_path / "ran"
    for hook in ("post-checkout", "reference-transaction"):
        write_files(tmp_path / "hooks", {hook: f"#!/bin/sh\ntouch {marker}\n"})
        (tmp_path / "hooks" / hook).chmod(0o755)
    settings = {"core.hooksPath": tmp_path / "hooks", "core.autocrlf": "true", "filter.mark.smudge": f"touch {marker}"}
    short = repository.git("rev-parse", "--short", "HEAD")
    for key, value in settings.items():
        repository.git("config", "--global", key, str(value))
    for source in (repository.url, f"{repository.url}@{short}"):
        assert Resolver(source).get("alpha").read_bytes("data.csv") == b"a\nb\n"
    assert not marker.exists()


def test_links_stay_in_the_repository_and_submodules_stay_out(repository, tmp_path):
    commit = repository.commit(flat(library("alpha"), "skills/") | {"LICENSE": "Shared."})
    write_files(tmp_path, {"private.txt": "Private."})
    (repository.folder / "skills/alpha/LICENSE").symlink_to("../../LICENSE")
    (repository.folder / "skills/alpha/leak.txt").symlink_to(tmp_path / "private.txt")
    repository.git("add", "--all")
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{commit},skills/alpha/vendor")
    repository.git("commit", "--message=Link")
    resolver = Resolver(repository.url, scopes=())
    assert resolver.get("alpha").contents().keys() == {"SKILL.md", "LICENSE"}
    assert resolver.get("alpha").read_bytes("LICENSE") == b"Shared."
    assert sorted((d.code, d.path.rpartition("/")[2]) for d in resolver.diagnostics) == [
        ("left-out", "leak.txt"),
        ("left-out", "vendor"),
    ]


def test_a_linked_skill_folder_is_followed(repository):
    repository.commit(flat(library("alpha"), "skills/") | flat(library("beta"), "shared/"))
    (repository.folder / "skills" / "beta").symlink_to("../shared/beta")
    repository.commit()
    whole, part = (Resolver(repository.url + fragment, scopes=()) for fragment in ("", "#subdirectory=skills"))
    assert (names(whole.skills()), codes(whole)) == (["alpha", "beta"], [])
    assert (names(part.skills()), codes(part)) == (["alpha", "beta"], [])


def test_inside_a_git_hook_the_users_repository_is_left_alone(repository, tmp_path, monkeypatch):
    repository.publish(library(alpha="text"))
    for name in ("GIT_DIR", "GIT_OBJECT_DIRECTORY", "GIT_WORK_TREE"):
        monkeypatch.setenv(name, str(tmp_path / "theirs"))
    assert bodies(repository.url) == {"alpha": "text"}
    assert not (tmp_path / "theirs").exists()


def test_a_server_of_plain_files(repository, site):
    repository.publish(library(alpha="text"))
    repository.git("update-server-info")
    root = repository.folder / ".git"
    site.pages = {f"/s.git/{path.relative_to(root)}": path.read_bytes() for path in root.rglob("*") if path.is_file()}
    assert bodies(f"{site.url}/s.git") == {"alpha": "text"}


class TestOverHttp:
    @pytest.fixture
    def url(self, repository, site, tmp_path):
        repository.publish(library(alpha="text"))
        site.otherwise = git_server(tmp_path)
        return f"git+{site.url}/acme/skills.git"

    @pytest.fixture
    def private(self, url, site):
        serve, refuse = site.otherwise, status(401, WWW_Authenticate='Basic realm="git"')
        expected = f"Basic {base64.b64encode(b'me:s3cret').decode()}"
        site.otherwise = lambda request: (serve if request.headers["Authorization"] == expected else refuse)(request)
        return url

    def test_the_users_credential_helper_is_used(self, private, repository):
        repository.git("config", "--global", "credential.helper", "!printf 'username=me\\npassword=s3cret\\n' #")
        assert bodies(private) == {"alpha": "text"}

    def test_a_token_in_the_url_is_used_and_stored_nowhere(self, private, home, project):
        result = cli("add", private.replace("://", "://me:s3cret@"))
        assert (result.exit_code, names(Resolver(scopes="project").skills())) == (0, ["alpha"])
        files = [path for folder in (home, project) for path in folder.rglob("*") if path.is_file()]
        assert "s3cret" not in str([result.output, files, [path.read_bytes() for path in files]])

    def test_it_never_prompts(self, private, tmp_path, monkeypatch):
        (write_files(tmp_path, {"ask": f"#!/bin/sh\ntouch {tmp_path}/asked\n"}) / "ask").chmod(0o755)
        for name in ("GIT_ASKPASS", "SSH_ASKPASS"):
            monkeypatch.setenv(name, str(tmp_path / "ask"))
        with pytest.raises(SourceError, match="needs credentials"):
            Resolver(private)
        assert not (tmp_path / "asked").exists()

    def test_a_busy_server_is_tried_again(self, url, site):
        site.once["/acme/skills.git/info/refs"] = [status(503)]
        assert bodies(url) == {"alpha": "text"}

    def test_an_unchanged_repository_is_only_asked_for_its_refs(self, url, site):
        resolver = Resolver(url)
        cold = site.asked()
        assert not resolver.refresh()
        assert len(site.asked()) == 2 < len(cold)

    def test_a_silent_server_is_given_up(self, url, site, monkeypatch):
        monkeypatch.setenv("SKILLHOST_TIMEOUT", "0.3")
        site.otherwise = stall()
        with pytest.raises(SourceError, match="timed out"):
            Resolver(url)
        assert len(site.asked()) <= 3


def test_without_git(repository, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SourceError, match="git program is not installed"):
        Resolver(repository.url)


def test_a_named_ref_is_found_without_listing_pull_requests(repository, tmp_path, monkeypatch):
    repository.git("update-ref", "refs/pull/1/head", repository.publish(library(alpha="text")))
    monkeypatch.setenv("GIT_TRACE_PACKET", str(trace := tmp_path / "trace"))
    assert bodies(f"{repository.url}@main") == {"alpha": "text"}
    assert ("refs/heads/main" in trace.read_text(), "refs/pull" in trace.read_text()) == (True, False)
    assert bodies(f"{repository.url}@refs/pull/1/head") == {"alpha": "text"}
