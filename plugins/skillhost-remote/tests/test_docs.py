from skillhost_remote import lockfile

from skillhost import Resolver
from support.docs import blocks, commands, run_page
from support.skills import cli

from .servers import library, skill


def test_the_guides_first_commands(forges, repository, project):
    repository.publish(library("code-review", "other"))
    [add] = commands("docs/remote.md", "skillhost add")
    sync, listing = commands("docs/remote.md", "skillhost sync")
    assert [cli(*add).exit_code, cli(*sync).exit_code] == [0, 0]
    assert "code-review\tenabled" in cli(*listing).stdout
    copies = sorted(path.relative_to(project).as_posix() for path in project.glob(".*/skills/*/SKILL.md"))
    assert copies == [".agents/skills/code-review/SKILL.md", ".claude/skills/code-review/SKILL.md"]


def test_the_fleet_examples(bucket, repository):
    repository.publish(library("alpha"))
    cli("add", repository.url)
    bucket.system.mkdir("acme-skills")
    bucket.system.pipe_file("acme-skills/library/beta/SKILL.md", skill("beta")["SKILL.md"])
    page = run_page("docs/remote.md", reviewed_digest=Resolver(scopes="project").get("alpha").digest())
    bucket.system.pipe_file("acme-skills/library/gamma/SKILL.md", skill("gamma")["SKILL.md"])
    assert page["poll"]() == (["gamma"], [])


def test_the_lock_is_shown_as_it_is_written(project):
    shown = blocks("docs/remote-reference.md", "json")[0].lstrip().encode()
    (project / lockfile.NAME).write_bytes(shown)
    assert lockfile.render(lockfile.read(project)) == shown
