"""Making the user and the model take turns, as Bedrock and many chat templates require.

The strictest templates ignore calls and their results, and want the other messages to go user, model, user. So they
refuse two user messages in a row, and also a user message straight after a tool result. There are two remedies:

- A note is *folded* into the user message or tool result beside it, set off by a blank line.
- Where that is not possible, a *filler* message takes the turn that is missing.

`unfold` undoes both, so that the rest of compaction sees each note as a message of its own.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from skillhost.formats.codec import NO_REPLY, Codec, Message
from skillhost.formats.text_results import AWAITING_MEDIA
from skillhost.history import envelopes, notes, steps
from skillhost.history.envelopes import MARK, wrap

# This separator is how folded notes are found in stored histories, so it can never change.
_SEPARATOR = "\n\n"
_COMPACTED = "Earlier messages were compacted."


class _Unfolded(NamedTuple):
    """A message's own text, and the notes that were folded in before and after it."""

    before: list[str]
    own: str
    after: list[str]


def fold(codec: Codec, messages: Iterable[Message]) -> list[Message]:
    """The messages with each note inside its neighbour, if it has one that can hold it."""
    folded: list[Message] = []
    for message in messages:
        if folded and (joined := _joined(codec, folded[-1], message)) is not None:
            folded[-1] = joined
        else:
            folded.append(message)
    return folded


def _joined(codec: Codec, first: Message, second: Message) -> Message | None:
    """One message for the two, if either is a note that the other can hold."""
    if notes.is_note(codec, second):
        [note] = codec.texts([second])
        if codec.results(first):
            # The user's own words stay in the user's role, where the model heeds them.
            return codec.with_text_in_result(first, _SEPARATOR + note) if notes.is_reminder(codec, second) else None
        if codec.role(first) == "user" or (codec.carries_media(first) and notes.is_reminder(codec, second)):
            return codec.with_text(first, _SEPARATOR + note)
    elif notes.is_note(codec, first) and codec.role(second) == "user":
        [note] = codec.texts([first])
        return codec.with_text(second, note + _SEPARATOR, in_front=True)
    return None


def with_notes(
    codec: Codec, unread: Sequence[Message], added: Iterable[Message], *, follows_reply: bool
) -> list[Message]:
    """The messages that the model has yet to read, with the `added` notes after them.

    System messages at the end stay there, as some providers demand, unless they are the system prompt.
    """
    closing = list(itertools.takewhile(lambda message: codec.role(message) == "system", reversed(unread)))
    end = len(unread) - len(closing) if follows_reply or len(closing) < len(unread) else len(unread)
    extended = list(unread[:end])
    for note in added:
        last = extended[-1:]
        together = fold(codec, [*last, note])
        if len(together) == 2 and (codec.results(*last) or codec.carries_media(*last)):
            together.insert(1, codec.assistant(NO_REPLY))
        extended[-1:] = together
    return [*extended, *unread[end:]]


def alternate(codec: Codec, messages: Sequence[Message]) -> list[Message]:
    """The messages with a filler wherever a turn is missing. Pass them without the leading system messages."""
    alternating: list[Message] = []
    due = {"user"}
    for step in reversed(list(steps.steps_backward(codec, messages))):
        opens_context = codec.last_compaction(step.messages[:1]) is not None
        # Next time, a system message at the front would pass for the system prompt, and be spared for good.
        needs_user = "model" not in due if step.role == "assistant" else step.role != "user" and not alternating
        if needs_user and not opens_context:
            alternating.append(notes.message_of(codec, [wrap("notice", "", _COMPACTED)]))
            due = {"model"}
        if step.role == "user":
            if "user" not in due:
                alternating.append(codec.assistant(NO_REPLY))
            due = {"model"}
        elif step.role == "assistant":
            due = _due_after(codec, step)
        alternating += step.messages
        for answer in step.answers:
            if codec.carries_media(answer):
                alternating += [] if "user" in due else [codec.assistant(AWAITING_MEDIA)]
                due = {"model"}
            alternating.append(answer)
    return alternating


def _due_after(codec: Codec, reply: steps.Step) -> set[str]:
    """The roles that may speak after this reply."""
    if any(map(codec.results, reply.answers)) or reply.calls(codec):
        return {"model"}
    is_broken_off = codec.is_paused(reply.messages[-1]) or codec.last_compaction(reply.messages) is not None
    # A built-in tool's output is not a result that we pair, but the model goes on after it.
    has_output = not all(map(codec.carries_media, reply.answers))
    return {"user", "model"} if is_broken_off or has_output else {"user"}


def unfold(codec: Codec, messages: Sequence[Message]) -> list[Message]:
    """The messages without the model's fillers, and with each note as a message of its own."""
    unfolded: list[Message] = []
    for message, following in itertools.zip_longest(messages, messages[1:]):
        texts = codec.texts([message])
        if following is not None and _is_filler(codec, message, texts):
            continue
        if any(MARK in text for text in texts) and codec.role(message) in ("user", "tool"):
            unfolded += _unfold_message(codec, message)
        else:
            unfolded.append(message)
    return unfolded


def _is_filler(codec: Codec, message: Message, texts: list[str]) -> bool:
    return texts in ([NO_REPLY], [AWAITING_MEDIA]) and codec.assistant(*texts) == codec.plain(message)


def _unfold_message(codec: Codec, message: Message) -> list[Message]:
    """Split a message into its notes and the rest.

    A reminder inside a tool result is dropped. The tool could have imitated it, so it must not become a user message.
    """
    is_users = codec.role(message) == "user"
    before: list[str] = []
    after: list[str] = []

    def take_out(text: str) -> str:
        parts = _split(text, is_users)
        before.extend(parts.before)
        after.extend(parts.after)
        return parts.own

    own = codec.map_texts(message, take_out)
    return [*map(codec.user, before), own, *map(codec.user, after)] if is_users else [own]


def unfold_texts(texts: Iterable[str]) -> list[str]:
    """Do what `unfold` does, given only a history's texts."""
    unfolded: list[str] = []
    for text in texts:
        if MARK in text:
            before, own, after = _split(text, is_users=True)
            unfolded += [*before, own, *after]
        elif text != NO_REPLY:
            unfolded.append(text)
    return list(filter(None, unfolded))


def _split(text: str, is_users: bool) -> _Unfolded:
    """Separate the folded notes from a text.

    In a tool result, only reminders at the end count as folded. A run that starts with a skill's text is the result of
    a load, and stays.
    """
    runs = envelopes.runs(text)
    start = 0
    end = len(text)
    after: list[str] = []
    while runs and runs[-1].end == end and text.endswith(_SEPARATOR, 0, runs[-1].start):
        kinds = [envelope.kind for envelope in runs[-1].envelopes]
        if not is_users and (kinds[0] == "content" or set(kinds) & set(notes.COMMAND_KINDS)):
            break
        run = runs.pop()
        after.insert(0, text[run.start : run.end])
        end = run.start - len(_SEPARATOR)
    before: list[str] = []
    for run in runs if is_users else ():
        if run.start != start or not text.startswith(_SEPARATOR, run.end, end):
            break
        before.append(text[run.start : run.end])
        start = run.end + len(_SEPARATOR)
    return _Unfolded(before, text[start:end], after)
