"""What must hold for any bytes in a SKILL.md. Property tests, the corpus and the fuzzer share it."""

from collections import namedtuple

from skillhost import MemoryEntry
from skillhost.authoring.fixing import repaired
from skillhost.skills import frontmatter, manifest

Reading = namedtuple("Reading", "name fields problems diagnostics")


def read(data):
    entry = MemoryEntry("folder", {"SKILL.md": data})
    parsed = manifest.read(entry, whole=True)
    return Reading(parsed.name, parsed.fields, parsed.problems, manifest.diagnostics(entry, parsed))


def body(data):
    text = frontmatter.decode(data)
    return text[frontmatter.split(text).body_start :]


def assert_invariants(data):
    name, fields, problems, diagnostics = read(data)
    assert all(found.line is None or 1 <= found.line <= len(data.splitlines()) + 1 for found in diagnostics)
    if fields is None:
        assert diagnostics[-1].severity == "error"
        assert diagnostics[-1].code != "unreadable", diagnostics[-1]  # which is how a crash in the parser shows
        return
    assert name and name.isprintable() and fields["description"].strip()
    repr(fields).encode()
    fixed = repaired(data, name)
    assert read(fixed).name == name
    assert {"name": name, **read(fixed).fields} == {"name": name, **fields}
    assert body(fixed) == body(data)
    assert repaired(fixed, name) == fixed
    assert problems or fixed == data
