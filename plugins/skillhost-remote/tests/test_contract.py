import json
import shutil
from urllib.parse import quote

import pytest

from skillhost import Resolver
from skillhost.testing import SourceContract
from support.skills import cli, write_files

from .servers import flat, tarred, zipped


class TestGit(SourceContract):
    @pytest.fixture
    def publish(self, repository):
        return lambda skills: repository.publish(skills) and f"{repository.url}@main#subdirectory=skills"


class TestGitCommit(SourceContract):
    follows_changes = False

    @pytest.fixture
    def publish(self, repository):
        return lambda skills: f"{repository.url}@{repository.publish(skills)}"


class TestSite(SourceContract):
    @pytest.fixture
    def publish(self, site):
        return site.publish


class TestSiteOfTheFirstDraft(SourceContract):
    @pytest.fixture
    def publish(self, site):
        def publish(skills):
            site.pages = {quote(path): data for path, data in flat(skills, "/.well-known/skills/").items()}
            entries = [{"name": name, "files": list(files)} for name, files in skills.items()]
            site.pages["/.well-known/skills/index.json"] = json.dumps({"skills": entries}).encode()
            return site.url

        return publish


class TestS3(SourceContract):
    @pytest.fixture
    def publish(self, bucket):
        return bucket.publish


class TestPlainFsspecDriver(SourceContract):
    @pytest.fixture
    def publish(self, tmp_path):
        def publish(skills):
            shutil.rmtree(tmp_path / "library", ignore_errors=True)
            return write_files(tmp_path / "library", flat(skills)).as_uri()

        return publish


class TestArchiveOnDisk(SourceContract):
    @pytest.fixture
    def publish(self, tmp_path):
        return lambda skills: write_files(tmp_path, {"library.zip": zipped(flat(skills))}) / "library.zip"


class TestArchiveAtUrl(SourceContract):
    @pytest.fixture
    def publish(self, site):
        def publish(skills):
            site.pages["/library.tar.gz"] = tarred(flat(skills, "library-1.0/"))
            return f"{site.url}/library.tar.gz"

        return publish


class TestLocked(SourceContract):
    # The commands report a broken skill and never lock it, so the resolver has nothing to report.
    test_a_broken_skill_is_reported_and_spares_the_rest = None

    def resolver(self, source):
        return Resolver(scopes="project")

    @pytest.fixture
    def publish(self, repository):
        def publish(skills):
            repository.publish(skills)
            assert cli("add", repository.url).exit_code == cli("update").exit_code == 0

        return publish
