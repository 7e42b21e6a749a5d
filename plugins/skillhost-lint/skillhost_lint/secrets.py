"""Credentials in a skill's files. Only patterns are used: nothing is sent anywhere to be verified."""

import itertools
import re
from collections.abc import Container, Iterator

from detect_secrets.plugins import aws, discord, github_token, npm, private_key, sendgrid, slack, stripe

from skillhost import Diagnostic, Skill
from skillhost_lint.codes import finding
from skillhost_lint.patterns import Pattern, line_number

# These know the formats of tokens that services issue. The others, which go by keyword, entropy or URL, would mostly
# report the examples in a skill's instructions.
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
PATTERNS = [
    *(
        Pattern(str(detector.secret_type), regex.pattern, regex.flags)
        for detector in _DETECTORS
        for regex in detector().denylist
    ),
    # The library lacks the keys that skills are likeliest to hold.
    Pattern("Model API key", r"\bsk-(ant|proj|svcacct)-[\w-]{40,}|\bsk-\w{20}T3BlbkFJ\w{20}|\bAIza[\w-]{35}"),
    Pattern("GitHub Token", r"\bgithub_pat_\w{82}"),
]
_DUMMY = re.compile(r"example|your[-_]|x{6}|0{10}|\$\{|\*{4}", re.IGNORECASE)
_MOST_PER_PATTERN = 20


def in_file(skill: Skill, path: str, text: str, possible: Container[Pattern]) -> Iterator[Diagnostic]:
    """A finding for each line that holds a private key or a token. Only the `possible` patterns are tried."""
    kind_by_line = {}
    for pattern in (pattern for pattern in PATTERNS if pattern in possible):
        real = (match for match in pattern.matches(text) if not _DUMMY.search(match[0]))
        for match in itertools.islice(real, _MOST_PER_PATTERN):
            kind_by_line[line_number(match)] = pattern.label
    lines = text.split("\n")
    for line, kind in sorted(kind_by_line.items()):
        if "pragma: allowlist secret" not in lines[line - 1]:
            yield finding("secret", skill, f"This looks like a secret: {kind}.", file=path, line=line)
