"""Working out which code an approval was for, so that it never covers code that was edited afterwards.

`approved=True` says only that someone approved the call. To learn which code they were asked about, we use the first of
these that exists:

1. The `code_digest` that the host passes back from the result that asked for approval.
2. This conversation's open *questions* about the tool, which are its unanswered requests for approval. They are part
   of the state.
3. The code that the skill had when the state was saved, since the question may have been asked after the save.

If there is none of these, nobody was asked, and the approval covers the code as it is now.
"""

import contextlib
import json
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from skillhost.errors import InvalidArgumentsError
from skillhost.session.loaded_skills import SessionSkill
from skillhost.tools import ToolCall

if TYPE_CHECKING:
    from skillhost.session.state import SavedApprovals, SavedCode, SavedQuestion

# The host never tells us of a refusal, so questions pile up. Older ones are merged, and keep only their tool and code.
_MOST_DETAILED_QUESTIONS = 100


class Question(NamedTuple):
    """A request to approve one call."""

    skill: str
    tool: str
    """The tool's own name, or the script's path."""
    arguments_hash: str
    call_id: str
    """The provider's id of the call, or "" if it had none."""
    code_digest: str


class Approvals:
    """One conversation's open questions. It is safe for parallel calls."""

    def __init__(self, session_id: str, saved: "SavedApprovals | None") -> None:
        self._session_id = session_id
        self._lock = threading.Lock()
        self._open: list[Question] = []
        self._code_when_saved: Mapping[str, SavedCode] = {}
        self._new_request_made = False
        if saved:
            self._open = [
                Question(entry["skill"], entry["tool"], entry["arguments_hash"], entry["call_id"], entry["code_digest"])
                for entry in saved["questions"]
            ]
            self._code_when_saved = {name: _copy(code) for name, code in saved["code"].items()}

    def hash_arguments(self, arguments: Mapping[str, Any]) -> str:
        """A hash for the state, which must not hold the arguments. It differs between conversations, to reveal less."""
        import hashlib

        text = json.dumps([self._session_id, arguments], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def record(self, question: Question) -> None:
        """Add a question, in place of an earlier one about the same call.

        Identical calls without ids are an exception: each may get an approval of its own, so all are kept.
        """

        def is_replaced(earlier: Question) -> bool:
            same_call = earlier._replace(code_digest=question.code_digest) == question
            return same_call and (bool(question.call_id) or earlier.code_digest != question.code_digest)

        with self._lock:
            questions = [*(earlier for earlier in self._open if not is_replaced(earlier)), question]
            older = questions[:-_MOST_DETAILED_QUESTIONS]
            merged = dict.fromkeys(earlier._replace(arguments_hash="", call_id="") for earlier in older)
            self._open = [*merged, *questions[-_MOST_DETAILED_QUESTIONS:]]

    def has_asked_about(self, skill: str, tool: str) -> bool:
        return any(question.skill == skill and question.tool == tool for question in self._open)

    def accept_approval(self, call: Question, code_digest: str | None) -> bool | None:
        """Apply rules 1 and 2: whether an approval is for the code that would run, or None if neither rule applies.

        An approval that is accepted closes its question.
        """
        with self._lock:
            asked = _closest(self._open, call)
            approved_code = {question.code_digest for question in asked} if code_digest is None else {code_digest}
            if not approved_code:
                return None
            if approved_code != {call.code_digest}:
                return False
            for question in asked:
                if question.arguments_hash == call.arguments_hash and question.code_digest == call.code_digest:
                    self._open = list(self._open)  # `has_asked_about` reads it without the lock
                    self._open.remove(question)
                    break
            return True

    def code_differs_from_saved(self, skill: SessionSkill, tool: str) -> bool:
        """Apply rule 3: whether the tool needs or needed approval, and its code was edited since the save."""
        saved = self._code_when_saved.get(skill.name)
        if saved is None or saved["digest"] == skill.activated.code_digest:
            return False
        return tool in saved["approval_tools"] or tool in _approval_tools(skill)

    @property
    def may_repeat_saved_calls(self) -> bool:
        """Whether a call may be one that was paused before the resume, because the model has had no request since."""
        return not self._new_request_made

    def mark_new_request(self) -> None:
        self._new_request_made = True

    def save(self, skills: Iterable[SessionSkill]) -> "SavedApprovals":
        code: dict[str, SavedCode] = {
            skill.name: {"digest": skill.activated.code_digest, "approval_tools": _approval_tools(skill)}
            for skill in skills
            if skill.activated.tools
        }
        if self.may_repeat_saved_calls:  # resuming and saving again must not extend an approval to new code
            code |= {name: _copy(saved) for name, saved in self._code_when_saved.items()}
        questions: list[SavedQuestion] = [
            {
                "skill": question.skill,
                "tool": question.tool,
                "arguments_hash": question.arguments_hash,
                "call_id": question.call_id,
                "code_digest": question.code_digest,
            }
            for question in self._open
        ]
        return {"questions": questions, "code": code}


def without_call(waiting: Sequence[ToolCall], approved: ToolCall) -> tuple[ToolCall, ...]:
    """The waiting calls without the one that was approved, which is known by its id or else by its arguments."""
    from skillhost.session.arguments import parse_arguments

    same_tool = [call for call in waiting if call.name == approved.name]
    matching = [call for call in same_tool if approved.id and call.id == approved.id]
    if not matching:
        with contextlib.suppress(InvalidArgumentsError):
            arguments = parse_arguments(approved.arguments)
            matching = [call for call in same_tool if parse_arguments(call.arguments) == arguments]
    remaining = list(waiting)
    if matching:
        remaining.remove(matching[0])
    return tuple(remaining)


def _closest(questions: Sequence[Question], call: Question) -> list[Question]:
    """The questions that an approval of this call may be answering, by the closest match.

    An exact match is not required, because a host may change the call's id, and a person may edit its arguments.
    """
    same_tool = [question for question in questions if question.skill == call.skill and question.tool == call.tool]
    same_arguments = [question for question in same_tool if question.arguments_hash == call.arguments_hash]
    same_call = [question for question in same_arguments if question.call_id == call.call_id]
    same_id = [question for question in same_tool if call.call_id and question.call_id == call.call_id]
    merged = [question for question in same_tool if not question.arguments_hash]
    return same_call or same_id or (same_arguments + merged if same_arguments else same_tool)


def _approval_tools(skill: SessionSkill) -> list[str]:
    return [name for name, bound in skill.activated.tools.items() if bound.tool.approval]


def _copy(code: "SavedCode") -> "SavedCode":
    return {"digest": code["digest"], "approval_tools": list(code["approval_tools"])}
