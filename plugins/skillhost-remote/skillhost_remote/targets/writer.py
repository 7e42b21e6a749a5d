"""Bringing one target up to date. Only copies that we made, and that nobody has edited, are replaced or removed."""

import os
from collections.abc import Sequence
from pathlib import Path

import attrs

from skillhost.cli import progress
from skillhost_remote import limits
from skillhost_remote.files import process_lock_file, put_in_place, scratch_folder, write_new
from skillhost_remote.targets import placement
from skillhost_remote.targets.record import CopyRecord, Fingerprints, fingerprint, fingerprints_on_disk
from skillhost_remote.targets.skill_copy import SkillCopy


@attrs.frozen
class Outcome:
    """What happened to each item of a target, by name."""

    written: list[str] = attrs.field(factory=list)
    removed: list[str] = attrs.field(factory=list)
    blocked: list[str] = attrs.field(factory=list)
    """Items that were not written, because an edited copy or someone else's file is in the way."""
    abandoned: list[str] = attrs.field(factory=list)
    """Edited copies that are no longer wanted. They stay, and are the user's from now on."""


def write_target(folder: Path, project: Path, skills: Sequence[SkillCopy]) -> Outcome:
    """Make the project's copies in `folder`, which is a real path, match `skills`."""
    lock = process_lock_file(folder)
    with (
        scratch_folder(folder / ".skillhost-scratch", lock, limits.LOCK_WAIT_SECONDS) as scratch,
        progress(f"Copying skills to {folder}") as copying,
    ):
        record = CopyRecord(folder, project)
        outcome = Outcome()

        def is_free(name: str) -> bool:
            return name in record.copies or not os.path.lexists(folder / name)

        def may_replace(name: str, on_disk: set[str]) -> bool:
            return not (os.path.lexists(folder / name) and on_disk.isdisjoint(record.copies.get(name, ())))

        items = placement.place([skill for skill in skills if not skill.lies_in(folder)], is_free)
        copying.total = len(items)
        new_record: Fingerprints = {}
        for name, files in sorted(items.items()):
            wanted = fingerprint({path: file.data for path, file in files.items()})
            on_disk = fingerprints_on_disk(folder / name)
            if wanted in on_disk:
                if name in record.copies:  # an identical folder that we did not make stays the user's
                    new_record[name] = [wanted]
            elif may_replace(name, on_disk):
                for path, file in files.items():
                    write_new(scratch / name / "new" / path, file.data, executable=file.executable)
                new_record[name] = [wanted]
                outcome.written.append(name)
            else:
                if name in record.copies:  # it is ours again if the edit is undone
                    new_record[name] = record.copies[name]
                outcome.blocked.append(name)
            copying.advance()

        # The old and the new fingerprint are both recorded first, so that after a kill either copy is known as ours.
        both = {name: [*record.copies.get(name, ()), *new_record[name]] for name in outcome.written}
        record.save(record.copies | both)
        for name in sorted(record.copies.keys() - items.keys()):
            if not may_replace(name, fingerprints_on_disk(folder / name)):
                outcome.abandoned.append(name)
            elif (folder / name).exists():
                (folder / name).rename(scratch / os.urandom(8).hex())
                outcome.removed.append(name)
        for name in outcome.written:
            put_in_place(scratch / name / "new", folder / name)
        record.save(new_record)
        record.mark_checked(all_unedited=not outcome.blocked)
        return outcome
