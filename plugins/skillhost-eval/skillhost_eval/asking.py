"""Asking a model, through a real session and Pydantic AI, and seeing which skill it loads."""

import asyncio
from collections.abc import Sequence

from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    SystemPromptPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.tools import ToolDefinition

from skillhost import ConfigError, Resolver
from skillhost.cli import Progress, progress
from skillhost_eval.cases import Case
from skillhost_eval.copies import original_name
from skillhost_eval.names import SkillsByName
from skillhost_eval.picking import by_command
from skillhost_eval.results import Result, Run

_MOST_REPLIES = 4
"""Enough to search twice, mistype a name and then load."""
_RUN_SECONDS = 300
_ERROR_CHARS = 500


def by_model(library: Resolver, cases: Sequence[Case], name: str, *, runs: int, concurrency: int) -> list[Result]:
    """Try each case `runs` times with the model of this name.

    Raises `ConfigError` if the model cannot be set up, or fails its very first request.
    """
    try:
        model = infer_model(name)
    except Exception as error:  # each provider has its own way to say that a key or a package is missing
        raise ConfigError(f"Cannot use the model {name}: {error}") from error
    with progress("Asking the model") as asking:
        return asyncio.run(_Asker(library, model, asking).results(cases, runs, concurrency))


class _Asker:
    """The runs of one evaluation with one model."""

    def __init__(self, library: Resolver, model: Model, progress: Progress) -> None:
        self._library = library
        self._model = model
        self._progress = progress

    async def results(self, cases: Sequence[Case], runs: int, concurrency: int) -> list[Result]:
        done: list[list[Run]] = [[] for _ in cases]
        queue = []
        copies = SkillsByName(self._library.skills())
        for case, case_runs in zip(cases, done, strict=True):
            if invoked := by_command(copies, case.request):
                case_runs.append(invoked)
            else:
                queue += [(case, case_runs)] * runs
        self._progress.update(self._progress.description, total=len(queue))
        waiting = iter(queue)

        async def work(*, is_trial: bool = False) -> None:
            for case, case_runs in waiting:
                run = await self._run(case.request)
                case_runs.append(run)
                self._progress.advance()
                if is_trial and run.error:
                    raise ConfigError(f"The model failed its first request: {run.error}")
                if is_trial:
                    return

        async with self._model:
            await work(is_trial=True)  # a wrong key or name should cost only one request
            await asyncio.gather(*(work() for _ in range(min(concurrency, len(queue)))))
        return [Result(case, case_runs) for case, case_runs in zip(cases, done, strict=True)]

    async def _run(self, request: str) -> Run:
        try:
            async with asyncio.timeout(_RUN_SECONDS):
                return Run(await self._loaded_for(request))
        except Exception as error:
            return Run(error=f"{type(error).__name__}: {error}"[:_ERROR_CHARS])

    async def _loaded_for(self, request: str) -> tuple[str, ...]:
        """The skills that the model loads. The conversation ends with the first load, or with an answer."""
        session = await self._library.asession(format="openai-chat", expose="native")
        prepared = await session.aprepare([{"role": "user", "content": request}])
        prompts = [UserPromptPart(message["content"]) for message in prepared]
        history: list[ModelMessage] = [ModelRequest([SystemPromptPart(session.instructions()), *prompts])]
        tools = [
            ToolDefinition(name=spec.name, description=spec.description, parameters_json_schema=dict(spec.parameters))
            for spec in session.tool_specs()
        ]
        parameters = ModelRequestParameters(function_tools=tools)
        for _reply in range(_MOST_REPLIES):
            reply = await model_request(self._model, history, model_request_parameters=parameters, instrument=False)
            answers = []
            for call in reply.tool_calls:
                result = await session.acall(call.tool_name, call.args)
                answers.append(ToolReturnPart(call.tool_name, result.text, call.tool_call_id))
            if session.active or not answers:
                break
            history += [reply, ModelRequest(answers)]
        return tuple(original_name(self._library.get(name)) for name in session.active)
