"""Credentials in a skill's files. Only patterns are used: nothing is sent anywhere to be verified."""

import itertools
import re
from collections.abc import Iterator, Mapping

from detect_secrets.plugins import aws, discord, github_token, npm, private_key, sendgrid, slack, stripe

from skillhost import Diagnostic, Skill
from skillhost_lint.codes import finding

# Formats that a service issues. The detectors that go by keyword, entropy or URL mostly find a manual's examples.
_DETECTORS = (
    aws.AWSKeyDetector,
    discord.DiscordBotTokenDetector,
    github_token.GitHubTokenDetector,
    npm.NpmDetector,
    private_key.PrivateKeyDetector,
    sendgrid.SendGridDetector,
    slack.SlackDetector,
    stripe.StripeDetector,
)
_PATTERNS = [
    *((str(detector.secret_type), pattern) for detector in _DETECTORS for pattern in detector().denylist),
    # The library lacks the keys that skills are likeliest to hold.
    ("Model API key", re.compile(r"\bsk-(ant|proj|svcacct)-[\w-]{40,}|\bsk-\w{20}T3BlbkFJ\w{20}|\bAIza[\w-]{35}")),
    ("GitHub Token", re.compile(r"\bgithub_pat_\w{82}")),
]
_DUMMY = re.compile(r"example|your[-_]|x{6}|0{10}|\$\{|\*{4}", re.IGNORECASE)
_MOST_PER_PATTERN = 20


def credentials(skill: Skill, texts: Mapping[str, str]) -> Iterator[Diagnostic]:
    for path, text in texts.items():
        lines = text.split("\n")
        kinds = {}
        for kind, pattern in _PATTERNS:
            real = (match for match in pattern.finditer(text) if not _DUMMY.search(match[0]))
            for match in itertools.islice(real, _MOST_PER_PATTERN):
                kinds[text.count("\n", 0, match.start())] = kind
        for index, kind in sorted(kinds.items()):
            if "pragma: allowlist secret" not in lines[index]:
                yield finding("secret", skill, f"This looks like a secret: {kind}.", file=path, line=index + 1)
