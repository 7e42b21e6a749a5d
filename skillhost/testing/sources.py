"""What every source of skills must do, as tests to inherit."""

from collections.abc import Callable, Mapping
from typing import Any

from skillhost.errors import ResourceError
from skillhost.resolver import Resolver

Files = dict[str, bytes]
Publish = Callable[[Mapping[str, Files]], Any]


def _skill(name: str, body: str = "Step one.", files: Files | None = None) -> Files:
    text = f"---\nname: {name}\ndescription: Use for {name}, café included.\n---\n{body}\n"
    return {"SKILL.md": text.encode(), **(files or {})}


def _expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"{what}: expected {wanted!r:.300}, found {found!r:.300}")


def _names(resolver: Resolver) -> list[str]:
    return [skill.name for skill in resolver.skills()]


_RESOURCES = {
    "assets/every-byte.bin": bytes(range(256)),
    "empty.txt": b"",
    "references/deep/a guide #1.md": "Line one\r\nLine two: naïve\n".encode(),
}
_LIBRARY = {"alpha": _skill("alpha", files=_RESOURCES), "alpha-two": _skill("alpha-two", files={"own.md": b"Mine."})}


class SourceContract:
    """The tests that every source of skills must pass.

    Subclass it as `TestMySource`, with a pytest fixture named `publish`.

    `publish(skills)` gets `{name: {path: bytes}}` and replaces the backend's contents with those skills. It returns
    what `Resolver` takes as a source: a string or a `Source`. A test may call it again, to change the same backend.
    """

    follows_changes = True
    """Set it to False for a source that stays as it was opened, such as one pinned to a commit."""

    def resolver(self, source: Any) -> Resolver:
        """Build the resolver for a test. Override it to pass `plugins=` or `config=`."""
        return Resolver(source, scopes=())

    def test_lists_every_skill_with_its_text(self, publish: Publish) -> None:
        with self.resolver(publish(_LIBRARY)) as resolver:
            # What other installed plugins have to say is not the source's doing.
            own = [str(found) for found in resolver.diagnostics if not found.provider or found.code == "source-failed"]
            _expect("The diagnostics", own, [])
            _expect("The names", _names(resolver), ["alpha", "alpha-two"])
            _expect("The description", resolver.get("alpha").description, "Use for alpha, café included.")
            _expect("The body", resolver.get("alpha").body.strip(), "Step one.")

    def test_gives_each_skill_its_own_files_byte_for_byte(self, publish: Publish) -> None:
        with self.resolver(publish(_LIBRARY)) as resolver:
            for name, files in _LIBRARY.items():
                skill = resolver.get(name)
                _expect(f"The files of {name}", skill.files(), sorted(files.keys() - {"SKILL.md"}))
                for path, data in files.items():
                    _expect(f"The bytes of {name}/{path}", skill.read_bytes(path), data)

    def test_reads_nothing_outside_a_skill(self, publish: Publish) -> None:
        with self.resolver(publish(_LIBRARY)) as resolver:
            for path in ("own.md", "../alpha-two/own.md", "/alpha-two/own.md", "references"):
                try:
                    data = resolver.get("alpha").read_bytes(path)
                except ResourceError:
                    continue
                raise AssertionError(f"Reading {path} of alpha: expected a ResourceError, found {data!r}")

    def test_gives_each_skill_its_own_id_and_location(self, publish: Publish) -> None:
        with self.resolver(publish(_LIBRARY)) as resolver:
            entries = [skill.entry for skill in resolver.skills()]
            _expect("The last segments of the ids", [entry.folder_name for entry in entries], list(_LIBRARY))
            _expect("The number of locations", len({entry.location for entry in entries}), len(_LIBRARY))

    def test_a_broken_skill_is_reported_and_spares_the_rest(self, publish: Publish) -> None:
        broken = {"SKILL.md": b"---\nname: broken\n---\nNo description.\n"}
        with self.resolver(publish({"alpha": _skill("alpha"), "broken": broken})) as resolver:
            _expect("The names", _names(resolver), ["alpha"])
            reported = any("broken" in f"{problem.skill} {problem}" for problem in resolver.diagnostics)
            _expect("A diagnostic names the broken skill", reported, True)

    def test_a_session_loads_a_skill_and_its_file(self, publish: Publish) -> None:
        with self.resolver(publish(_LIBRARY)) as resolver:
            session = resolver.session()
            loaded = session.call("load_skill", {"name": "alpha-two"}).text
            _expect(f"The body is in {loaded!r}", "Step one." in loaded, True)
            read = session.call("load_skill", {"name": "alpha-two", "resource": "own.md"}).text
            _expect(f"The file is in {read!r}", "Mine." in read, True)

    def test_a_refresh_sees_no_change_where_there_is_none(self, publish: Publish) -> None:
        with self.resolver(publish(_LIBRARY)) as resolver:
            resolver.session().activate("alpha")
            changes = resolver.refresh()
            _expect("Added, changed and removed", (changes.added, changes.changed, changes.removed), ([], [], []))

    def test_a_refresh_follows_the_backend(self, publish: Publish) -> None:
        before = {name: _skill(name) for name in ("edited", "kept", "removed")}
        # The edit keeps the length, so a revision made of sizes alone is caught.
        after = {"added": _skill("added"), "edited": _skill("edited", "Step two."), "kept": _skill("kept")}
        with self.resolver(publish(before)) as resolver:
            publish(after)
            changes = resolver.refresh()
            if self.follows_changes:
                _expect("Added and removed", (changes.added, changes.removed), (["added"], ["removed"]))
                _expect("The edited skill is among the changed", "edited" in changes.changed, True)
            _expect("The names", _names(resolver), list(after if self.follows_changes else before))
            body = resolver.get("edited").body.strip()
            _expect("The body", body, "Step two." if self.follows_changes else "Step one.")

    def test_a_refresh_follows_an_edited_file(self, publish: Publish) -> None:
        with self.resolver(publish({"alpha": _skill("alpha", files={"notes.md": b"old"})})) as resolver:
            _expect("The file", resolver.get("alpha").read_bytes("notes.md"), b"old")
            publish({"alpha": _skill("alpha", files={"notes.md": b"new"})})
            resolver.refresh()
            wanted = b"new" if self.follows_changes else b"old"
            _expect("The file after a refresh", resolver.get("alpha").read_bytes("notes.md"), wanted)
