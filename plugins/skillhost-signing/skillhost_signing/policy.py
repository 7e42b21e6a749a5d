"""What one resolver makes of signatures, under its settings."""

import hashlib
from collections.abc import Iterator, Mapping

from skillhost import ConfigError, Diagnostic, Skill, SkillError
from skillhost_signing.codes import finding
from skillhost_signing.publishers import Publisher, read_publishers
from skillhost_signing.verdict import SIGNATURE, Verdict

_VERDICTS_KEPT = 4096


class Policy:
    """Whose signatures are trusted, and whether a skill needs one. Raises `ConfigError` for a wrong setting."""

    def __init__(self, publishers: object, refuse_unsigned: object) -> None:
        self.refuses_unsigned = bool(refuse_unsigned)
        self._publishers: list[Publisher] = []
        self._mistake: Diagnostic | None = None
        self._verdicts: dict[bytes, Verdict] = {}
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
            self._mistake = finding("bad-signing-setting", str(error))

    def applies(self, skill: Skill) -> bool:
        return bool(self._publishers) and SIGNATURE in skill.files()

    def signed_paths(self, skill: Skill, contents: Mapping[str, bytes]) -> frozenset[str]:
        return self._verdict(contents).paths

    def findings(self, skill: Skill) -> Iterator[Diagnostic]:
        if self._mistake:
            yield self._mistake
        elif problem := self._problem(skill):
            yield problem

    def _problem(self, skill: Skill) -> Diagnostic | None:
        if skill.entry.fetched_on_demand and not self.refuses_unsigned:
            return None  # a mere warning is not worth a download
        try:
            if self.applies(skill):
                return self._verdict(skill.contents(shared=False)).problem
        except SkillError as error:
            return finding("bad-signature", f"Its files cannot be checked: {error}")
        return finding("unsigned", f"The skill has no {SIGNATURE}.") if self.refuses_unsigned else None

    def _verdict(self, contents: Mapping[str, bytes]) -> Verdict:
        key = _exact_hash(contents)
        if verdict := self._verdicts.get(key):
            return verdict
        from skillhost_signing.verifying import verify  # the signing library takes 0.3 s to import

        verdict = verify(contents, self._publishers)
        if len(self._verdicts) >= _VERDICTS_KEPT:
            self._verdicts.clear()
        self._verdicts[key] = verdict
        return verdict


def _exact_hash(contents: Mapping[str, bytes]) -> bytes:
    """Unlike a skill's digest, it tells line ends apart, as a signature does."""
    rows = sorted((path, hashlib.sha256(data).hexdigest()) for path, data in contents.items())
    return hashlib.sha256(ascii(rows).encode()).digest()
