"""The public data that the benchmarks run on. SKILLHOST_DATA names the folder that holds the archives."""

import os
import re
import sys
import tarfile
from pathlib import Path


def unpack(name: str, into: Path) -> Path:
    if "SKILLHOST_DATA" not in os.environ:
        sys.exit(f"Set SKILLHOST_DATA to the folder that holds {name}.tar.xz.")
    with tarfile.open(Path(os.environ["SKILLHOST_DATA"], f"{name}.tar.xz")) as archive:
        archive.extractall(into, filter="data")
    return into / name


def renamed_library(corpus: Path, count: int, into: Path) -> Path:
    """`count` real files, broken ones too, each under a new name that matches its folder."""
    files = [path.read_bytes() for path in sorted(corpus.rglob("*")) if path.name.lower() == "skill.md"]
    files = [data for data in files if data.decode(errors="replace").encode() == data]  # one peer stops at any other
    for number in range(count):
        # A stride, so that a small library is a fair sample as well.
        name, text = f"skill-{number:06}", files[number * 1009 % len(files)]
        (into / name).mkdir(parents=True)
        (into / name / "SKILL.md").write_bytes(re.sub(rb"(?m)^name:[^\r\n]*", f"name: {name}".encode(), text, count=1))
    return into
