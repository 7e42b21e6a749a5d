from skillhost_remote import lockfile

from skillhost import Resolver
from support.docs import blocks, run_page
from support.skills import cli

from .servers import library, skill


def test_the_fleet_examples(bucket, repository):
    repository.publish(library("alpha"))
    cli("add", repository.url)
    bucket.system.mkdir("acme-skills")
    bucket.system.pipe_file("acme-skills/library/beta/SKILL.md", skill("beta")["SKILL.md"])
    page = run_page("docs/remote.md", reviewed_digest=Resolver(scopes="project").get("alpha").digest())
    bucket.system.pipe_file("acme-skills/library/gamma/SKILL.md", skill("gamma")["SKILL.md"])
    assert page["poll"]() == (["gamma"], [])


def test_the_lock_is_shown_as_it_is_written(project):
    shown = blocks("docs/remote.md", "json")[0].lstrip().encode()
    (project / lockfile.NAME).write_bytes(shown)
    assert lockfile.render(lockfile.read(project)) == shown
