"""Writing copies of skills, for agents that only read a folder. We touch only copies that we made, unedited."""

import os
from collections.abc import Sequence
from pathlib import Path

import attrs

from skillhost_remote import limits, placement
from skillhost_remote.files import lock_for, put_in_place, scratch_folder, write_new
from skillhost_remote.originals import Original
from skillhost_remote.record import Fingerprints, Record, fingerprint_of, is_edited, matching


@attrs.frozen
class Outcome:
    """What became of each skill or shared item when a folder of copies was brought up to date."""

    written: list[str] = attrs.field(factory=list)
    removed: list[str] = attrs.field(factory=list)
    blocked: list[str] = attrs.field(factory=list)
    """Those whose place is taken by something that is not ours, or was edited."""
    abandoned: list[str] = attrs.field(factory=list)
    """Edited copies that are no longer wanted. They are the user's from now on."""


def lay_out(folder: Path, project: Path, originals: Sequence[Original]) -> Outcome:
    """`folder` is a real path."""
    with scratch_folder(folder / ".skillhost-scratch", lock_for(folder), limits.LOCK_WAIT_SECONDS) as scratch:
        record = Record(folder, project)
        outcome = Outcome()

        def is_free(name: str) -> bool:
            return name in record.copies or not os.path.lexists(folder / name)

        items = placement.place([original for original in originals if not original.lies_in(folder)], is_free)
        ours = {name: prints for name, prints in record.copies.items() if not is_edited(folder / name, prints)}
        kept: Fingerprints = {}
        for name, files in sorted(items.items()):
            wanted = fingerprint_of({path: file.data for path, file in files.items()})
            is_current = matching(folder / name, [wanted]) is not None
            if name in ours or not os.path.lexists(folder / name) or (is_current and name in record.copies):
                kept[name] = [wanted]
                if not is_current:
                    for path, file in files.items():
                        write_new(scratch / name / "new" / path, file.data, executable=file.executable)
                    outcome.written.append(name)
            elif not is_current:
                outcome.blocked.append(name)
            if name in record.copies:
                kept.setdefault(name, record.copies[name])  # ours again if the edit is undone
        # Both versions are on record first, so that after a kill either one is known for ours.
        record.save(record.copies | {name: [*ours.get(name, ()), *kept[name]] for name in outcome.written})
        for name in sorted(record.copies.keys() - items.keys()):
            if name not in ours:
                outcome.abandoned.append(name)
            elif (folder / name).exists():
                (folder / name).rename(scratch / os.urandom(8).hex())
                outcome.removed.append(name)
        for name in outcome.written:
            put_in_place(scratch / name / "new", folder / name)
        record.save(kept)
        record.mark_checked(all_unedited=not outcome.blocked)
        return outcome
