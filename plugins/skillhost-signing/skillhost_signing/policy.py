"""Applying the plugin's settings to skills."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from skillhost import ConfigError, Diagnostic, Skill, SkillError
from skillhost_signing.codes import finding
from skillhost_signing.publishers import Publisher, read_publishers
from skillhost_signing.signature_file import SIGNATURE

if TYPE_CHECKING:
    from skillhost_signing.library import Verification

_RESULTS_KEPT = 20_000


class Policy:
    """Whose signatures are trusted, and whether a skill needs one. Raises `ConfigError` for a wrong setting."""

    def __init__(self, publishers: object, refuse_unsigned: object) -> None:
        self.refuses_unsigned = bool(refuse_unsigned)
        self._publishers: list[Publisher] = []
        self._wrong_setting: Diagnostic | None = None
        self._results: dict[bytes, Verification] = {}
        try:
            if not isinstance(refuse_unsigned, bool | None):
                raise ConfigError("plugins.signing.refuse_unsigned must be true or false, without quotes.")
            if not publishers:
                raise ConfigError("plugins.signing.refuse_unsigned is set, but no publisher is named.")
            self._publishers = read_publishers(publishers)
        except ConfigError as error:
            if not self.refuses_unsigned:
                raise
            # A plugin that fails is left out, which would let every unsigned skill in.
            self._wrong_setting = finding("bad-signing-setting", str(error))

    def applies(self, skill: Skill) -> bool:
        """Whether the skill has a signature to check."""
        return bool(self._publishers) and SIGNATURE in skill.files()

    def signed_paths(self, skill: Skill, contents: Mapping[str, bytes]) -> frozenset[str]:
        """Return those of the files in `contents` that a named publisher has signed."""
        return self._verify(contents).signed_paths

    def findings(self, skill: Skill) -> Iterator[Diagnostic]:
        if self._wrong_setting:
            yield self._wrong_setting
        elif problem := self._problem(skill):
            yield problem

    def _problem(self, skill: Skill) -> Diagnostic | None:
        if skill.entry.fetched_on_demand and not self.refuses_unsigned:
            return None  # a mere warning is not worth a download
        try:
            if self.applies(skill):
                return self._verify(skill.contents(shared=False)).problem or self._unsigned_shared_file(skill)
        except SkillError as error:
            return finding("bad-signature", f"Its files cannot be checked: {error}")
        return finding("unsigned", f"The skill has no {SIGNATURE}.") if self.refuses_unsigned else None

    def _unsigned_shared_file(self, skill: Skill) -> Diagnostic | None:
        """A signature covers only the skill's folder, so a shared file is unsigned text that the model could read."""
        if self.refuses_unsigned and (shared := skill.shared_files()):
            return finding("unsigned-shared-file", f"The signature does not cover the shared file {shared[0]!r}.")
        return None

    def _verify(self, contents: Mapping[str, bytes]) -> "Verification":
        key = _exact_hash(contents)
        if result := self._results.get(key):
            return result
        from skillhost_signing.library import verify

        result = verify(contents, self._publishers)
        if len(self._results) >= _RESULTS_KEPT:
            self._results.clear()
        self._results[key] = result
        return result


def _exact_hash(contents: Mapping[str, bytes]) -> bytes:
    """Hash the files. Unlike a skill's digest, this tells line ends apart, as a signature does."""
    rows = sorted((path, hashlib.sha256(data).hexdigest()) for path, data in contents.items())
    return hashlib.sha256(ascii(rows).encode()).digest()
