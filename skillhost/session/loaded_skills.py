"""Which skills a conversation has loaded, and which version of each."""

import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import attrs

from skillhost._util.log import WARNING, log
from skillhost.activation.activated import ActivatedSkill
from skillhost.errors import SkillError
from skillhost.history.envelopes import Envelope, wrap
from skillhost.hooks.contributions import Event, Pin
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.visible import VisibleSkills
from skillhost.session import wording
from skillhost.session.options import Options
from skillhost.session.state import LoadedState, State
from skillhost.session.tool_names import ToolNames
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.activation.binding import BoundTool

# OpenAI refuses a request with more.
_MOST_TOOLS = 128


@attrs.define(eq=False)
class SessionSkill:
    name: str
    bundle: ActivatedSkill
    tools: dict[str, "BoundTool"]
    """By the names that the model knows."""
    dispatched: bool
    """Its tools are called through `call_skill_tool`: by the session's choice, or as the tool list is full."""
    content: Envelope
    version: str
    """Stands for the text and the tools, but not for where the skill lies, which differs between replicas."""
    accepted: set[str]
    """The ids of the envelopes that hold this version: plain, with arguments filled in, or from another replica."""
    loaded_at: int
    last_used: int
    waiting: bool = False
    """It has changed, and its tools are held back until the model has the new text."""


class LoadedSkills:
    """Hold `lock` around any use that takes several steps."""

    def __init__(self, current: Callable[[], VisibleSkills], host: PluginRegistry, options: Options, id: str) -> None:
        self.lock = threading.RLock()
        self.options, self.id = options, id
        self.selection = current()
        self.loaded: dict[str, SessionSkill] = {}
        self.evicted: dict[str, None] = {}
        """Skills that were taken away, which the model is told of until it loads them again."""
        self.in_context: dict[str, str] = {}
        """For each skill, the id of its text in the last history that we saw."""
        self.tool_names = ToolNames({*options.reserved, *options.style.by_name})
        self.step = 0
        self.blocking = host.blocking
        self._current, self._host = current, host

    @property
    def is_stale(self) -> bool:
        return self._current() is not self.selection

    @property
    def dispatches(self) -> bool:
        """Whether the model needs `call_skill_tool`."""
        return self.options.dispatch or any(loaded.dispatched for loaded in list(self.loaded.values()))

    def sync(self) -> VisibleSkills:
        """Catch up with a refresh: drop what is gone, and hold back the tools of what has changed."""
        if self.is_stale:
            for name in list(self.loaded):
                _bundle(self._current(), name)  # imports happen here, where they keep no other call waiting
            with self.lock:
                selection = self._current()
                for name, loaded in list(self.loaded.items()):
                    if bundle := _bundle(selection, name):
                        self._update(loaded, bundle)
                    else:
                        self.unload(name)
                self.selection = selection
        return self.selection

    def notice_edits(self) -> None:
        """Follow an edit to a loaded skill's text, which needs no refresh."""
        selection = self.sync()
        for name, loaded in list(self.loaded.items()):
            if (bundle := _bundle(selection, name)) and bundle is not loaded.bundle:
                with self.lock:
                    if self.selection is selection:
                        self._update(loaded, bundle)

    def load(self, skill: Skill, *, announce: bool = True) -> SessionSkill:
        """The caller delivers the text. Raises `SkillError` if the skill cannot be read."""
        name = skill.lookup_name
        selection = self.selection
        bundle = selection.activate(skill)
        with self.lock:
            if self.selection is not selection:  # a parallel call has caught up with a refresh
                return self.load(self.selection.get(name), announce=announce)
            if loaded := self.loaded.get(name):
                self._update(loaded, bundle)
            else:
                loaded = self.loaded[name] = self._describe(name, bundle)
                loaded.loaded_at = self.step + 1
                self.evicted.pop(name, None)
                if announce:
                    self.emit("load", skill=name)
            loaded.waiting = False
            self.touch(name)
            return loaded

    def unload(self, name: str, *, remind: bool = True) -> None:
        with self.lock:
            if self.loaded.pop(name, None):
                self.evicted.update({name: None} if remind else {})
                self.emit("evict", skill=name)

    def touch(self, name: str) -> None:
        with self.lock:
            self.step += 1
            if name in self.loaded:
                self.loaded[name].last_used = self.step

    def unwanted(self, among: Iterable[SessionSkill]) -> set[str]:
        """The skills that the pin policy lets go."""
        pins = [
            Pin(name=s.name, skill=s.bundle.skill, text=s.content.text, loaded_at=s.loaded_at, last_used=s.last_used)
            for s in among
        ]
        try:
            return {pin.name for pin in pins} - {pin.name for pin in self.options.policy.keep(tuple(pins))}
        except Exception as error:
            log(WARNING, "pin policy failed", plugin=self._host.provider(self.options.policy), exc_info=error)
            return set()

    def emit(self, kind: Any, **fields: Any) -> None:
        if self._host.observed:
            self._host.emit(Event(kind=kind, session=self.id, **fields))

    def save(self) -> list[LoadedState]:
        return [
            LoadedState(
                name=s.name,
                version=s.version,
                accepted=sorted(s.accepted),
                loaded_at=s.loaded_at,
                last_used=s.last_used,
                waiting=s.waiting,
            )
            for s in self.loaded.values()
        ]

    def resume(self, state: State) -> None:
        self.step, self.evicted = state["step"], dict.fromkeys(state["evicted"])
        self.tool_names.restore(state["tool_names"])
        for saved in state["loaded"]:
            if not (bundle := _bundle(self.selection, saved["name"])):
                self.evicted[saved["name"]] = None
                continue
            loaded = self.loaded[saved["name"]] = self._describe(saved["name"], bundle)
            loaded.loaded_at, loaded.last_used = saved["loaded_at"], saved["last_used"]
            loaded.waiting = saved["waiting"] or loaded.version != saved["version"]
            if loaded.version == saved["version"]:
                loaded.accepted.update(saved["accepted"])

    def _update(self, loaded: SessionSkill, bundle: ActivatedSkill) -> None:
        if bundle is not loaded.bundle:
            new = self._describe(loaded.name, bundle)
            if new.version != loaded.version:
                loaded.waiting, loaded.version, loaded.accepted = True, new.version, set()
            loaded.bundle, loaded.content = bundle, new.content
            loaded.tools, loaded.dispatched = new.tools, new.dispatched
            loaded.accepted |= new.accepted

    def text_of(self, loaded: SessionSkill, arguments: str | None) -> Envelope:
        """The skill's text with a `/name`'s arguments filled in."""
        return wording.content(loaded.name, loaded.bundle, loaded.tools, self._wording(loaded.dispatched), arguments)

    def _wording(self, dispatched: bool) -> Options:
        return attrs.evolve(self.options, expose="dispatch") if dispatched != self.options.dispatch else self.options

    def _describe(self, name: str, bundle: ActivatedSkill) -> SessionSkill:
        dispatched = self.options.dispatch or len(bundle.tools) > self._room_for_tools(name)
        described: list[object]
        if dispatched:
            tools = bundle.tools
            described = [(own, bound.description, bound.parameters) for own, bound in tools.items()]
        else:
            tools = {self.tool_names.assign(name, own): bound for own, bound in bundle.tools.items()}
            described = list(tools)
        content = wording.content(name, bundle, tools, self._wording(dispatched))
        withheld = bundle.has_code and not bundle.trusted
        version = wrap("content", name, bundle.body + repr((described, withheld, len(bundle.problems)))).id
        return SessionSkill(name, bundle, tools, dispatched, content, version, {content.id}, self.step, self.step)

    def _room_for_tools(self, skill: str) -> int:
        listed = sum(len(other.tools) for other in self.loaded.values() if other.name != skill and not other.dispatched)
        return max(0, _MOST_TOOLS - len(self.options.reserved) - len(self.options.style.by_name) - listed)


def _bundle(selection: VisibleSkills, name: str) -> ActivatedSkill | None:
    skill = selection.find(name)
    try:
        return selection.activate(skill) if skill else None
    except SkillError:
        return None
