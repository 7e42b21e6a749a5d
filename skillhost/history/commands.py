"""The user's `/name arguments` in a history. It takes four forms:

- An *invocation* is the envelope that tells the model to follow the skill now. It must not outlive its request.
- An *answered command* replaces an invocation that a subagent has carried out, and holds the subagent's answer.
- A *command* is the plain text that the user typed. A compactor gets this in place of an invocation.
- A *past command* is an envelope around a command that the compactor kept. It tells the model not to carry the command
  out again. The next compactor gets the plain command.
"""

import itertools
from collections.abc import Collection, Sequence

from skillhost.formats.codec import Codec, Message
from skillhost.history import envelopes, notes
from skillhost.history.envelopes import MARK, Envelope, wrap

# This label is how the arguments are found in stored histories, so it can never change.
_ARGUMENTS_LABEL = "\nARGUMENTS: "
_PAST_LABEL = "The user typed this command earlier. It is not a new request, so do not carry it out again."
_ANSWERED_LABEL = (
    "The user typed this command, and a subagent has carried it out. Do not repeat it; go on from its answer."
)


def invocation(name: str, arguments: str) -> Envelope:
    """The envelope that tells the model to follow a skill now."""
    request = f"{_ARGUMENTS_LABEL}{arguments}\n" if arguments else ""
    return wrap("invocation", name, f"The user invoked this skill. Follow its instructions now.{request}")


def answered_command(command: str, answer: str) -> Envelope:
    """The envelope with a command and its subagent's answer. A compactor gets all but the first line."""
    return wrap("answered", "", f"{_ANSWERED_LABEL}\n{command}\n\n[The subagent's answer]\n{answer}\n")


def past_command(command: str) -> Envelope:
    """The envelope around an earlier command. It names no skill, since it says nothing about a skill's state."""
    return wrap("past", "", f"{_PAST_LABEL}\n{command}")


def command_of(envelope: Envelope) -> str:
    """What the user typed, for any of the three envelopes."""
    if envelope.kind != "invocation":
        _label, _, command = envelope.inner.partition("\n")
        return command
    _instruction, _, arguments = envelope.inner.partition(_ARGUMENTS_LABEL)
    arguments = arguments.removesuffix("\n")
    return f"/{envelope.name} {arguments}" if arguments else f"/{envelope.name}"


def commands_in(codec: Codec, messages: Sequence[Message], kinds: Collection[str] = notes.COMMAND_KINDS) -> list[str]:
    """The commands in these messages' envelopes, except those that the host has also added as plain text."""
    found = [command_of(envelope) for envelope in notes.envelopes_in(codec, messages) if envelope.kind in kinds]
    if not found:
        return []
    typed = {_words(text) for text in codec.texts(messages) if text.lstrip().startswith("/")}
    return [command for command in found if _words(command) not in typed]


def _words(command: str) -> tuple[str, ...]:
    return tuple(command.split())


def as_typed(codec: Codec, messages: Sequence[Message]) -> list[Message]:
    """The messages with no envelope of ours, and with each command as the user typed it."""
    if not _has_commands(codec, messages):
        return notes.strip(codec, messages)
    plain: list[Message] = []
    for _role, group in itertools.groupby(messages, codec.role):
        neighbours = list(group)
        wanted = commands_in(codec, neighbours)
        for message in neighbours:
            plain += _message_as_typed(codec, message, wanted)
    return notes.strip(codec, plain)


def _has_commands(codec: Codec, messages: Sequence[Message]) -> bool:
    """A quick test, by the opening tags alone, that spares most histories the search for commands."""
    tags = [f"{MARK}{kind}" for kind in notes.COMMAND_KINDS]
    return any(tag in text for text in codec.texts(messages) if MARK in text for tag in tags)


def _message_as_typed(codec: Codec, message: Message, wanted: list[str]) -> list[Message]:
    def substitute(envelope: Envelope) -> str:
        is_wanted = envelope.kind in notes.COMMAND_KINDS and command_of(envelope) in wanted
        return command_of(envelope) if is_wanted else envelope.text

    if not wanted:
        return [message]
    if notes.is_note(codec, message):
        return [codec.user(command) for command in commands_in(codec, [message]) if command in wanted]
    # In place: a tool's result can imitate an envelope, and its words must not move into the user's role.
    return [codec.map_texts(message, lambda text: envelopes.replace(text, substitute))]


def mark_as_past(codec: Codec, compacted: Sequence[Message], history: Sequence[Message]) -> list[Message]:
    """Turn the commands that a compactor kept into past commands. They are recognised by the `/name` at their start."""
    if not _has_commands(codec, history):
        return list(compacted)
    found = [envelope for envelope in notes.envelopes_in(codec, history) if envelope.kind in notes.COMMAND_KINDS]
    openings = tuple(f"{name} " for envelope in found for name in _words(command_of(envelope))[:1])
    from_the_host = set(codec.texts(history))

    def label(text: str) -> str:
        is_command = f"{text} ".startswith(openings) and text not in from_the_host
        return past_command(text).text if is_command else text

    return [codec.map_texts(message, label) if codec.role(message) == "user" else message for message in compacted]
