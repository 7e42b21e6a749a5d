"""Coverage-guided fuzzing of recovery and repair: `python tests/fuzz/fuzz_frontmatter.py -max_total_time=60`."""

import sys
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))

with atheris.instrument_imports(include=["skillhost"]):
    from support.reading import assert_invariants

# High bytes stand for whole phrases, which a fuzzer would take long to find and which are valid UTF-8.
PHRASES = [
    *("\nname: ", "\ndescription: ", "\nmetadata:", "\nuser-invocable: ", "\n  k: ", "\n    k: ", "\n  - ", "\n- "),
    *("\n", "\n\n", "\n```", "\n---", "  # ", ": ", '{"a": ', "&a ", "*a", "\\ud83d\\ude00", "é", "\xa0", "\u2028"),
]


def one_input(data):
    text = "".join(chr(byte) if byte < 128 else PHRASES[byte % len(PHRASES)] for byte in data)
    assert_invariants(f"---\n{text}\n---\nBody\n".encode())


if __name__ == "__main__":
    atheris.Setup([sys.argv[0], "-max_len=120", *sys.argv[1:]], one_input)
    atheris.Fuzz()
