"""Skills whose tools are functions of the test itself, brought by a tool loader."""

from types import SimpleNamespace

from skillhost import Observer, Resolver, Skill, Tool, ToolLoader, hookimpl
from support.skills import skill_text


def resolver_with(plugins=(), **tools_by_skill):
    def load(skill):
        return [item if isinstance(item, Tool) else Tool(handler=item) for item in tools_by_skill[skill.name]]

    loader = ToolLoader(name="given", load=load, applies=lambda skill: skill.name in tools_by_skill)
    plugin = SimpleNamespace(__name__="given", skillhost_tool_loaders=hookimpl(lambda: [loader]))
    skills = [Skill.from_text(skill_text(name)) for name in tools_by_skill]
    return Resolver(*skills, scopes=(), plugins=[plugin, *plugins])


def session_with(*tools, **options):
    return resolver_with(demo=tools).session(preload=["demo"], **options)


def observing(name, notify, **options):
    observer = Observer(name=name, notify=notify, **options)
    return SimpleNamespace(__name__=name, skillhost_observers=hookimpl(lambda: [observer]))
