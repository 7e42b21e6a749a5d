"""Answering a model's reply: reading its calls, running them, and writing their results in the session's format."""

import copy
from typing import Any, NamedTuple

import attrs

from skillhost.formats import FORMATS, codec_of
from skillhost.formats.codec import Message
from skillhost.session.calls import CallRouter
from skillhost.session.drivers import Drivers
from skillhost.session.pinning import Pinning
from skillhost.session.settings import Fallback, SessionSettings
from skillhost.session.tool_list import ToolList
from skillhost.tools import Result, ToolCall


class Answers(NamedTuple):
    """The messages that answer a reply, and its calls that did not run because they need approval."""

    messages: list[Message]
    awaiting_approval: tuple[ToolCall, ...]


class Responder:
    """Answers one conversation's replies."""

    def __init__(self, router: CallRouter, tool_list: ToolList, pinning: Pinning, settings: SessionSettings) -> None:
        self._router = router
        self._tool_list = tool_list
        self._pinning = pinning
        self._settings = settings

    async def respond(self, reply: Any, fallback: Fallback | None, drivers: Drivers) -> Answers:
        calls = _calls_in(reply, self._settings.format)
        self._pinning.mark_answered()
        results = self._limit_media(await self._run(calls, fallback, drivers))
        answers = list(zip(calls, results, strict=True))
        awaiting_approval = tuple(call for call, result in answers if result.needs_approval)
        return Answers(self._settings.codec.answer(answers), awaiting_approval)

    def _limit_media(self, results: list[Result]) -> list[Result]:
        """The results with only those parts that the provider would accept on top of the history's attachments."""
        if not any(result.parts for result in results):
            return results
        from skillhost.session.media import Attachments

        codec = self._settings.codec
        attachments = Attachments(
            codec.media_limits, self._settings.media, codec.attachments(self._pinning.last_request)
        )
        return [attachments.admit(result) for result in results]

    async def _run(self, calls: list[ToolCall], fallback: Fallback | None, drivers: Drivers) -> list[Result]:
        """Run the calls, and return their results in order. Loads go first, since other calls may need their tools."""
        results: dict[int, Result] = {}
        sent_in_reply: set[str] = set()
        for index, call in enumerate(calls):
            if self._tool_list.loads_or_reads(call.name) and self._tool_list.handles(call.name):
                results[index] = await self._router.run(call, drivers, sent_in_reply=sent_in_reply)

        async def answer(call: ToolCall) -> Result:
            if fallback and not self._tool_list.handles(call.name):
                return await self._router.run_fallback(call, fallback, drivers.general)
            return await self._router.run(call, drivers)

        others = [index for index in range(len(calls)) if index not in results]
        gathered = await drivers.general.gather(answer(calls[index]) for index in others)
        results.update(zip(others, gathered, strict=True))
        return [results[index] for index in range(len(calls))]


def _calls_in(reply: Any, format: str) -> list[ToolCall]:
    """The calls in a reply. Their arguments are copied, so that a tool which edits them does not edit the history."""

    def read_as(name: str) -> list[ToolCall]:
        return [call for message in codec_of(name).reply_messages(reply) for call in codec_of(name).calls(message)]

    calls = read_as(format)
    if not calls and (other := next(filter(read_as, FORMATS), None)):
        raise TypeError(f"The reply has calls in the format {other!r}, but the session has format={format!r}.")
    codec = codec_of(format)
    if not all(codec.calls(message) or codec.is_reply(message) for message in codec.reply_messages(reply)):
        raise TypeError(
            f"Cannot read this {type(reply).__name__} as a reply in the format {format!r}. "
            "Pass the whole response or its message. Await it first, and join its chunks if it was streamed."
        )
    return [attrs.evolve(call, arguments=copy.deepcopy(call.arguments)) for call in calls]
