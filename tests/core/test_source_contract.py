"""Our own sources keep the contract, and the contract catches sources that do not."""

import shutil

import pytest

from skillhost import MemoryEntry, Source
from skillhost.testing import SourceContract
from support.skills import write_files


def replace_folder(folder, skills):
    shutil.rmtree(folder, ignore_errors=True)
    for name, files in skills.items():
        write_files(folder / name, files)


def in_memory(entry=MemoryEntry):
    held = {}

    def publish(skills):
        held.clear()
        held.update(skills)
        return Source(name="memory", scan=lambda: [entry(name, files) for name, files in held.items()])

    return publish


class TestFolder(SourceContract):
    @pytest.fixture
    def publish(self, tmp_path):
        def publish(skills):
            replace_folder(tmp_path / "skills", skills)
            return tmp_path / "skills"

        return publish


class TestPackage(SourceContract):
    @pytest.fixture
    def publish(self, tmp_path, monkeypatch):
        monkeypatch.syspath_prepend(tmp_path)

        def publish(skills):
            replace_folder(tmp_path / "some_library/.agents/skills", skills)
            return "pkg:some_library"

        return publish


class TestMemory(SourceContract):
    @pytest.fixture
    def publish(self):
        return in_memory()


@pytest.mark.parametrize(
    ("entry", "test"),
    [
        (lambda name, files: MemoryEntry(name, files, revision=1), "test_a_refresh_follows_the_backend"),
        (
            lambda name, files: MemoryEntry(name, files, location="db"),
            "test_gives_each_skill_its_own_id_and_location",
        ),
        (
            lambda name, files: MemoryEntry(name, {path: data.replace(b"\r", b"") for path, data in files.items()}),
            "test_gives_each_skill_its_own_files_byte_for_byte",
        ),
    ],
)
def test_the_contract_catches_a_faulty_source(entry, test):
    with pytest.raises(AssertionError, match="expected"):
        getattr(SourceContract(), test)(in_memory(entry))
