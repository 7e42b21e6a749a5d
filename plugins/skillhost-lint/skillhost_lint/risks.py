"""A few risky commands that a reviewer must not miss. This is not a malware scanner: each can be disguised."""

import itertools
import re
from collections.abc import Container, Iterator

from skillhost import Diagnostic, Skill
from skillhost_lint.codes import finding
from skillhost_lint.patterns import Pattern, line_number

# Every repetition is bounded, and stops where another match could begin, so that no text makes a search slow.
_DOWNLOADER = r"\b(?:curl|wget|iwr|irm|Invoke-WebRequest|Invoke-RestMethod)\b"
_ARGUMENTS = rf"(?:(?!{_DOWNLOADER} )[^\n|`;\\]|\\\n?){{1,400}}"
_SHELL = r"(?:ba|z|da|k|fi)?sh"
_INTERPRETER = r"(?:python[\d.]{0,5}|node|perl|ruby|php)"
_INTO_SHELL = (
    r"\|\s{0,20}(?:sudo(?: -\w{1,9}){0,3} )?(?:env )?(?:\w{1,40}=\S{0,80} ){0,5}(?:/[\w/]{1,20}/)?"
    # An interpreter that is given a program, as in `python -m json.tool`, reads the download as mere data.
    rf"(?:(?:{_SHELL}|iex|Invoke-Expression|pwsh)(?![\w.-])|{_INTERPRETER}(?= -(?![\w-])| {{0,9}}(?:$|[`\"');&#])))"
)
_SHELL_RUNS_OUTPUT = rf"(?:\b(?:{_SHELL}(?: -\w{{1,9}})?|source|eval)|(?<!\S)\.) {{1,9}}[\"']?[$<]\( {{0,9}}"
_TOKEN_FILE = (
    r"\.aws[/\\]credentials|\.git-credentials"
    r"|\.kube[/\\]config\b|\.docker[/\\]config\.json|gh[/\\]hosts\.yml|application_default_credentials\.json"
    r"|\.claude[/\\]\.credentials\.json|\.codex[/\\]auth\.json|/etc/shadow\b"
)
_CREDENTIAL_FILE = rf"\.ssh[/\\](?:id_\w{{1,20}}\b(?!\.pub)|\*)|(?<!\w)\.netrc\b|{_TOKEN_FILE}"
_ANY_CREDENTIAL_FILE = rf"\.ssh[/\\]|\.netrc|{_TOKEN_FILE}"
_READER = (
    r"\b(?:cat|type|head|tail|less|grep|jq|cp|scp|rsync|tar|zip|base64|curl|Get-Content|open|readFile\w{0,4}"
    r"|read(?:s|ing|_text)?|send|upload|print|copy|contents?)\b"
)
_FLAGS = re.IGNORECASE | re.MULTILINE

PATTERNS = [
    Pattern(
        "runs-download",
        rf"{_DOWNLOADER} {_ARGUMENTS}{_INTO_SHELL}|{_SHELL_RUNS_OUTPUT}{_DOWNLOADER}"
        rf"|\b(?:iex|Invoke-Expression) ?[(\"][^\n]{{0,60}}(?:{_DOWNLOADER}|DownloadString)",
        _FLAGS,
        prefilter=rf"{_DOWNLOADER} (?:[^\n|]|\\\n)+\|\s*.*(?:(?:sh|iex|Invoke-Expression)\b|{_INTERPRETER})"
        rf"|(?:sh(?: -\w+)?|source|eval|\.) +[\"']?[$<]\( *{_DOWNLOADER}|\b(?:iex|Invoke-Expression) ?[(\"]",
    ),
    Pattern(
        "runs-encoded",
        rf"\bbase64 (?:-d|--decode)\b[^\n|`;]{{0,80}}{_INTO_SHELL}|\b(?:exec|eval)\((?:base64\.|atob\()"
        rf"|{_SHELL_RUNS_OUTPUT}echo [^\n|]{{1,4000}}\| ?base64 (?:-d|--decode)\b",
        _FLAGS,
        prefilter=r"base64 --?d.*\||\| ?base64 --?d|(?:exec|eval)\((?:base64\.|atob\()",
    ),
    Pattern(
        "reads-credentials",
        rf"{_READER}(?:(?!{_READER})[^\n>]){{0,80}}?(?:{_CREDENTIAL_FILE})"
        rf"|(?:{_CREDENTIAL_FILE})[\"')]{{1,3}}[\w.()]{{0,20}}\.read",
        _FLAGS,
        prefilter=rf"{_READER}.*(?:{_ANY_CREDENTIAL_FILE})|(?:{_ANY_CREDENTIAL_FILE}).*\.read",
    ),
]
_MESSAGES = {
    "runs-download": "The line runs whatever a server sends.",
    "runs-encoded": "The line runs a command that a reader cannot see.",
    "reads-credentials": "The line reads a file of credentials.",
}
_EVERY_COMMAND = re.compile(
    rf"\*|(?:Bash|Shell|PowerShell)(?:\( *(?:(?:{_SHELL}|{_INTERPRETER}|sudo|env|eval)(?: -[ce])?)?[: ]*\*+ *\))?",
    re.IGNORECASE,
)
_MOST_PER_FILE = 3


def in_file(skill: Skill, path: str, text: str, possible: Container[Pattern]) -> Iterator[Diagnostic]:
    """A finding for each line that does one of the risky things. Only the `possible` patterns are tried."""
    for pattern in (pattern for pattern in PATTERNS if pattern in possible):
        for line in sorted(set(map(line_number, itertools.islice(pattern.matches(text), _MOST_PER_FILE)))):
            yield finding(pattern.label, skill, _MESSAGES[pattern.label], file=path, line=line)


def every_command_approved(skill: Skill) -> Iterator[Diagnostic]:
    """A finding if `allowed-tools` names a whole shell or interpreter."""
    if rules := [rule for rule in skill.allowed_tools if _EVERY_COMMAND.fullmatch(rule)]:
        message = f"With {rules[0]!r} in allowed-tools, any command runs unasked."
        yield finding("approves-every-command", skill, message, line=skill.line_of("allowed-tools"))
