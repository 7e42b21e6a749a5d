"""After any changes and a refresh, a resolver and its views offer exactly what new ones would."""

import json
import random
import shutil
import time
from types import SimpleNamespace

import pytest

from skillhost import Diagnostic, Resolver, Validator, hookimpl
from support.skills import cli, skill_text, tool_file, write_files

pytestmark = pytest.mark.slow

NAMES = ["alpha", "beta", "gamma"]
FILTER_NAMES = [*NAMES, "plugin:alpha", "plugin:beta", "shared:gamma", "renamed"]
PLACES = ["shared", "shared/plugin/skills", "configured", "home/.agents/skills", "tenant"]
STEPS = 30


def refuse_forbidden(skill):
    texts = [skill.body.encode(), *map(skill.read_bytes, skill.files())]
    if any(b"FORBIDDEN" in text for text in texts):
        yield Diagnostic(code="forbidden", message="It is forbidden.")


POLICY = SimpleNamespace(
    __name__="policy", skillhost_validators=hookimpl(lambda: [Validator(name="policy", check=refuse_forbidden)])
)


class World:
    """Folders, a config and a trust store that change at random under long-lived resolvers."""

    def __init__(self, root, seed):
        self.root = root
        self.random = random.Random(seed)
        self.plugins = [POLICY] if seed % 3 else []
        self.config = {"disabled": [], "sources": []}
        self.broken = {}
        """The last good text of each SKILL.md that is broken."""
        for place in PLACES:
            (root / place).mkdir(parents=True, exist_ok=True)
        write_files(root, {"shared/plugin/.claude-plugin/plugin.json": '{"name": "plugin"}'})
        self.save_config()
        for _ in range(6):
            self.write_skill()
        self.excluded = self.random.sample(FILTER_NAMES, 2)
        self.resolvers = self.new_resolvers()
        self.sessions = [resolver.session() for resolver in self.resolvers]

    def new_resolvers(self):
        root = Resolver(self.root / "shared", scopes="user", config=self.root / "config.json", plugins=self.plugins)
        tenant = root.view(exclude=self.excluded[:1], add=[self.root / "tenant"])
        return [root, tenant, tenant.view(exclude=self.excluded[1:])]

    def save_config(self):
        (self.root / "config.json").write_text(json.dumps({"skills": self.config}))

    def words(self):
        return "FORBIDDEN" if self.random.random() < 0.15 else f"text{self.random.randrange(4)}"

    def some_folder(self):
        return self.random.choice(sorted(path.parent for path in self.root.rglob("SKILL.md")) or [self.root / "none"])

    def write_skill(self):
        name = self.random.choice(NAMES)
        folder = self.root / self.random.choice(PLACES) / self.random.choice([name, name, "renamed"])
        extra = "disable-model-invocation: true\n" if self.random.random() < 0.15 else ""
        write_files(folder, {"SKILL.md": skill_text(name, f"About {self.random.randrange(2)}", self.words(), extra)})
        self.broken.pop(folder / "SKILL.md", None)

    def write_file(self):
        files = {"tools/t.py": tool_file("act", repr(self.words())), "notes.md": self.words()}
        write_files(self.some_folder(), dict([self.random.choice(list(files.items()))]))

    def remove_file(self):
        (self.some_folder() / self.random.choice(["tools/t.py", "notes.md"])).unlink(missing_ok=True)

    def remove_skill(self):
        folder = self.some_folder()
        shutil.rmtree(folder, ignore_errors=True)
        self.broken.pop(folder / "SKILL.md", None)

    def break_skill(self):
        file = self.some_folder() / "SKILL.md"
        if file.exists():
            self.broken.setdefault(file, file.read_text())
            file.write_text("---\nname: half")

    def change_config(self):
        self.config["disabled"] = self.random.sample(FILTER_NAMES, self.random.randrange(3))
        self.config["sources"] = ["configured"] * self.random.randrange(2)
        self.save_config()

    def change_trust(self):
        name = self.random.choice(NAMES)
        place = self.root / self.random.choice(["home/.agents/skills", "tenant"])
        cli("trust", name, self.random.choice(["--yes", "--yes", "--revoke"]), "--scope", "none", "-s", place)

    def use(self):
        session = self.random.choice(self.sessions)
        seen = [session.call("load_skill", {"name": self.random.choice(NAMES)}).text, session.prepare([])]
        seen += [session.call("act").text, session.call("load_skill", {"name": "beta", "resource": "notes.md"}).text]
        assert not (self.plugins and "FORBIDDEN" in str(seen))

    def wait_a_tick(self):
        time.sleep(0.06)

    def refresh_a_view(self):
        self.resolvers[1].refresh()

    def refresh_and_compare(self):
        self.resolvers[0].refresh()
        if self.broken:
            self.compare_but_for_last_good_versions()
            for file, text in self.broken.items():
                file.write_text(text)
            self.broken.clear()
            self.resolvers[0].refresh()
        for old, new, session in zip(self.resolvers, self.new_resolvers(), self.sessions, strict=True):
            assert offer_of(old) == offer_of(new)
            resumed = new.session(state=session.state())
            assert (session.prepare([]), session.tools()) == (resumed.prepare([]), resumed.tools())

    def compare_but_for_last_good_versions(self):
        problems = [problem for resolver in self.resolvers for problem in resolver.diagnostics]
        kept = [problem for problem in problems if problem.code == "last-good-version"]
        assert {problem.path for problem in kept} <= set(map(str, self.broken))
        affected = {problem.skill for problem in kept}

        def unaffected(resolver):
            return [(s.location, s.status, s.body) for s in resolver.skills(all=True) if s.name not in affected]

        for old, new in zip(self.resolvers, self.new_resolvers(), strict=True):
            assert sorted(unaffected(old)) == sorted(unaffected(new))

    def step(self):
        weights = {
            self.write_skill: 4,
            self.write_file: 5,
            self.remove_file: 1,
            self.remove_skill: 1,
            self.break_skill: 1,
            self.change_config: 2,
            self.change_trust: 3,
            self.use: 4,
            self.wait_a_tick: 1,
            self.refresh_a_view: 1,
            self.refresh_and_compare: 3,
        }
        [action] = self.random.choices(list(weights), list(weights.values()))
        action()


def offer_of(resolver):
    """All that a host or a model can get from a resolver."""
    skills = resolver.skills(all=True)
    offer = {
        "skills": sorted((s.lookup_name, s.status, s.location, s.description, resolver.is_trusted(s)) for s in skills),
        "instructions": resolver.session().instructions(),
        "search": [skill.location for skill in resolver.search("text1 about")],
    }
    for name in {*FILTER_NAMES, *(skill.lookup_name for skill in skills)}:
        session = resolver.session()
        calls = [("load_skill", {"name": name}), ("act", {}), ("load_skill", {"name": name, "resource": "notes.md"})]
        offer[name] = [session.call(*call).text for call in calls]
    offer["diagnostics"] = sorted(map(str, resolver.diagnostics))
    return offer


@pytest.mark.parametrize("seed", range(12))
def test_refreshed_resolvers_offer_what_new_ones_would(tmp_path, monkeypatch, seed):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    world = World(tmp_path, seed)
    for _ in range(STEPS):
        world.step()
    world.refresh_and_compare()
