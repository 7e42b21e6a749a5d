"""Answering a model's reply: reading its calls, running them, and writing their results in the session's format."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import attrs

from skillhost.formats import CODECS
from skillhost.formats.codec import Message
from skillhost.session.calls import CallRouter, Fallback
from skillhost.session.execution import Drivers
from skillhost.session.media import Attachments
from skillhost.session.pinning import Pinning
from skillhost.session.settings import SessionSettings
from skillhost.tools import Result, ToolCall


class Answers(NamedTuple):
    """What a reply leads to."""

    messages: list[Message]
    awaiting_approval: tuple[ToolCall, ...]


class Responder:
    """Answers one conversation's replies."""

    def __init__(
        self, router: CallRouter, pinning: Pinning, settings: SessionSettings, handles: Callable[[str], bool]
    ) -> None:
        """`handles` says whether a tool's name is ours."""
        self._router = router
        self._pinning = pinning
        self._settings = settings
        self._handles = handles

    async def respond(self, reply: Any, fallback: Fallback | None, drivers: Drivers) -> Answers:
        calls = _calls_in(reply, self._settings.format)
        self._pinning.mark_answered()
        results = self.limit_media(await self._run(calls, fallback, drivers), history=self._pinning.last_request)
        answers = list(zip(calls, results, strict=True))
        awaiting_approval = tuple(call for call, result in answers if result.needs_approval)
        return Answers(self._settings.codec.answer(answers), awaiting_approval)

    def limit_media(self, results: Sequence[Result], history: Iterable[Message] = ()) -> list[Result]:
        """The results with only the parts that may be attached after this history."""
        if not any(result.parts for result in results):
            return list(results)
        codec = self._settings.codec
        attachments = Attachments(codec.media_limits, self._settings.media, codec.attachments(history))
        return [attachments.admit(result) for result in results]

    def for_host(self, result: Result) -> Result:
        """A host that calls a tool itself may not be writing in the format, so only its own `media` holds it back."""
        return result if self._settings.media is None else self.limit_media([result])[0]

    async def _run(self, calls: list[ToolCall], fallback: Fallback | None, drivers: Drivers) -> list[Result]:
        """Loads go first, since the other calls may be for the tools that they bring."""
        results: dict[int, Result] = {}
        sent_in_reply: set[str] = set()
        for index, call in enumerate(calls):
            if self._router.loads_or_reads(call.name) and self._handles(call.name):
                results[index] = await self._router.run(call, drivers, sent_in_reply=sent_in_reply)

        async def answer(call: ToolCall) -> Result:
            if fallback and not self._handles(call.name):
                return await self._router.run_fallback(call, fallback, drivers.general)
            return await self._router.run(call, drivers)

        others = [index for index in range(len(calls)) if index not in results]
        gathered = await drivers.general.gather(answer(calls[index]) for index in others)
        results.update(zip(others, gathered, strict=True))
        return [results[index] for index in range(len(calls))]


def _calls_in(reply: Any, format: str) -> list[ToolCall]:
    """With copies of their arguments, so that a tool which edits them does not edit the history."""

    def read_as(name: str) -> list[ToolCall]:
        return [call for message in CODECS[name].reply_messages(reply) for call in CODECS[name].calls(message)]

    calls = read_as(format)
    if not calls and (other := next(filter(read_as, CODECS), None)):
        raise TypeError(f"The reply has calls in the format {other!r}, but the session has format={format!r}.")
    codec = CODECS[format]
    if not all(codec.calls(message) or codec.is_reply(message) for message in codec.reply_messages(reply)):
        raise TypeError(
            f"Cannot read this {type(reply).__name__} as a reply in the format {format!r}. "
            "Pass the response or its message, awaited and, if it was streamed, put together."
        )
    return [attrs.evolve(call, arguments=copy.deepcopy(call.arguments)) for call in calls]
