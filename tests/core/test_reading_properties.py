import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from skillhost import Skill
from support.reading import assert_invariants

pytestmark = pytest.mark.slow

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)

PIECES = [
    *("\nname: ", "\ndescription: ", "\nmetadata:", "\n  k: ", "\n  - ", "\n- ", "\n", "\n\n", "\r\n", "\n---", "```"),
    *(" ", "\t", ": ", " #", "# ", "word", "é", "\\", "\x00", "\u2028", "&a ", "*a", *"\"'[]{}|>!@`,"),
]
messy = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
words = st.text(st.characters(codec="utf-8"), max_size=20)
values = st.recursive(words, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3))


@seeded
@given(st.sampled_from([b"", b"---\n", b"---\ndescription: x"]), st.binary(), st.sampled_from([b"", b"\n---\n"]))
def test_any_bytes_give_a_skill_or_a_diagnostic(before, data, after):
    assert_invariants(before + data + after)


@seeded
@given(messy)
def test_fix_is_idempotent_and_keeps_the_meaning(text):
    assert_invariants(f"---\ndescription: x{text}\n---\nBody\n".encode())


@seeded
@given(words.filter(str.strip), values, st.sampled_from([True, False]))
def test_valid_yaml_reads_as_written_also_beside_a_broken_key(description, value, broken):
    fields = {"name": "a", "description": description, "other": value}
    header = ("hint: [a] [b]\n" if broken else "") + yaml.safe_dump(fields)
    assert Skill.from_text(f"---\n{header}---\n").frontmatter == fields | ({"hint": "[a] [b]"} if broken else {})
