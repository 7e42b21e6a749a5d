"""Scores, rankers, and searches that share an index with other tenants, installs and processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest

from skillhost import ConfigError, Match, Ranker, Resolver, Skill, SkillEntry, Source, hookimpl
from skillhost.builtin import PLUGINS
from skillhost.library.search import ranking
from support.skills import REPOSITORY, cli, codes, names, skill_text, write_skill

pytestmark = pytest.mark.slow

EXAMPLES = REPOSITORY / "docs/examples/skills"
TRACE = 'Exception in thread "main" java.lang.NullPointerException at com.example.Order.process(Order.java:42)'
LIBRARY = [Skill.from_text(skill_text(name, f"Look after the {name} in a zoo")) for name in ("otter", "owl", "yak")]


def test_scores_fall_and_follow_the_order_of_search():
    resolver = Resolver(EXAMPLES)
    matches = resolver.rank("review the sql behind a refund")
    assert [match.skill for match in matches] == resolver.search("review the sql behind a refund")
    assert [match.score for match in matches] == sorted((match.score for match in matches), reverse=True)
    [first, *_] = json.loads(cli("search", "review the sql behind a refund", "-s", EXAMPLES, "--json").stdout)
    assert (first["name"], first["score"], first["fits"]) == (matches[0].skill.name, matches[0].score, True)


def test_a_request_on_another_subject_resolves_to_nothing():
    assert [match.fits for match in Resolver(EXAMPLES).rank(TRACE, limit=1)] == [False]
    result = cli("resolve", TRACE, "-s", EXAMPLES)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "No skill fits" in result.stderr
    assert cli("resolve", "the customer wants a refund", "-s", EXAMPLES).stdout.startswith("order-refunds")


def test_nothing_fits_small_talk():
    resolver = Resolver(Skill.from_text(skill_text("release", "Decide on a go or no-go ahead of a release")))
    assert [match.fits for match in resolver.rank("Yes, go ahead!")] == [False]
    assert resolver.rank("Go ahead with the release")[0].fits


def test_a_lone_skill_with_hardly_any_body_fits():
    assert Resolver(LIBRARY[0]).rank("please feed my otter")[0].fits


@pytest.mark.parametrize(
    ("sentence", "counts"),
    [
        ("For signup forms, see registration.", False),
        ("If the signup is slow, use page-speed.", False),
        ("Do NOT use for signup forms.", False),
        ("Covers banners (not for signup forms).", False),
        ("For signup forms, use this skill.", True),
        ("For signup forms, use Playwright.", True),
        ("Helps when visitors do not use the signup form.", True),
    ],
)
def test_what_a_description_disclaims_does_not_count_for_it(sentence, counts):
    resolver = Resolver(Skill.from_text(skill_text("cro", f"Improve a landing page. {sentence} Also tests headlines.")))
    assert bool(resolver.search("signup")) == counts
    assert resolver.search("landing")
    assert resolver.search("headline")


def test_the_question_after_a_long_paste_is_searched_for():
    assert names(Resolver(*LIBRARY).search("x" + "\u0301\u0316" * 400_000 + " and the owl?")) == ["owl"]


class Plugin:
    def __init__(self, rank):
        self.rank = rank

    @hookimpl
    def skillhost_rankers(self):
        yield Ranker(name="mine", rank=self.rank)


def ranked_by(rank):
    return Resolver(*LIBRARY, plugins=[Plugin(rank)], ranker="mine")


def test_a_ranker_serves_only_when_chosen_and_then_everywhere(monkeypatch):
    def last_skill(query, matches, skills):
        return [Match(skills[-1], 1)]

    assert names(Resolver(*LIBRARY, plugins=[Plugin(last_skill)]).search("feed the yak")) == ["yak"]
    view = ranked_by(last_skill).view(add=Skill.from_text(skill_text("newt")))
    assert names(view.search("feed the yak")) == names(view.search("unheard of")) == ["otter"]
    assert "- otter: " in view.session().call("search_skills", {"query": "feed the yak"}).text
    monkeypatch.setitem(PLUGINS, "mine", Plugin(last_skill))
    assert cli("resolve", "a refund", "-s", EXAMPLES, "--ranker", "mine").stdout.startswith("sql-review")
    with pytest.raises(ConfigError, match="keywords"):
        Resolver(*LIBRARY, ranker="other")


def test_a_ranker_neither_sees_nor_brings_back_a_hidden_skill():
    seen = []

    def hoard(query, matches, skills):
        seen.append(skills)
        return [*matches, *(Match(skill, 1) for skills in seen for skill in skills)]

    resolver = ranked_by(hoard)
    assert len(resolver.search("zoo")) == 3
    assert sorted(names(resolver.view(exclude=["owl"]).search("owl"))) == ["otter", "yak"]
    assert sorted(names(seen[-1])) == ["otter", "yak"]


@pytest.mark.parametrize(
    "rank",
    [
        lambda query, matches, skills: matches.clear() or 1 / 0,
        lambda query, matches, skills: None,
        lambda query, matches, skills: skills,
        lambda query, matches, skills: [Match(skills[0], float("nan"))],
        lambda query, matches, skills: (1 / 0 for _ in matches),
    ],
)
def test_a_failing_ranker_leaves_the_keyword_matches(rank, caplog):
    assert names(ranked_by(rank).search("feed the owl")) == ["owl"]
    assert "ranker failed" in caplog.text


def test_hidden_skills_use_none_of_a_views_budget(monkeypatch):
    monkeypatch.setattr(ranking, "_MOST_MATCHES", 10)
    hidden = [Skill.from_text(skill_text(f"h{number}", "alpha beta gamma")) for number in range(20)]
    view = Resolver(*hidden, Skill.from_text(skill_text("mine", "gamma"))).view(include=["mine"])
    assert names(view.search("alpha beta gamma")) == ["mine"]


class Row(SkillEntry):
    """A skill that its source lists by frontmatter."""

    def __init__(self, name, search_text=None):
        super().__init__(name, revision=1)
        self.frontmatter = {"name": name, "description": "From a database"}
        self.search_text = search_text

    def files(self):
        return ["SKILL.md"]

    def read(self, path, limit):
        raise AssertionError("nothing is fetched for the index")


def test_a_listed_skill_is_searched_by_its_search_text_or_else_that_is_said():
    told = Resolver(Source(name="db", scan=lambda: [Row("one", "about badgers")]))
    assert (names(told.search("badger")), codes(told)) == (["one"], [])
    untold = Resolver(Source(name="db", scan=lambda: [Row("one")]))
    assert (names(untold.search("database")), codes(untold)) == (["one"], ["body-not-searched"])


class Slow(SkillEntry):
    """A skill that cannot be read, in the process that made it, from `stall` until `release`."""

    def __init__(self):
        super().__init__("slow", revision=1)
        self.stalled_in = None
        self.entered = threading.Event()
        self.release = threading.Event()

    def files(self):
        return ["SKILL.md"]

    def read(self, path, limit):
        if self.stalled_in == os.getpid():
            self.entered.set()
            self.release.wait(60)
        return skill_text("slow", body="sloth").encode()


@pytest.fixture
def stalled():
    """A root, and a view whose first search is stuck in reading its own skill."""
    entry = Slow()
    root = Resolver(*LIBRARY)
    view = root.view(add=Source(name="tenant", scan=lambda: [entry]))
    entry.stalled_in = os.getpid()
    thread = threading.Thread(target=view.search, args=["sloth"])
    thread.start()
    assert entry.entered.wait(60)
    yield root, view
    assert thread.is_alive()
    entry.release.set()
    thread.join()
    assert names(view.search("sloth")) == ["slow"]


def test_one_tenants_first_search_holds_up_no_other(stalled):
    root, _ = stalled
    assert names(root.search("owl")) == names(root.view(exclude=["yak"]).search("owl")) == ["owl"]


def found_in_a_child(resolver, query):
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(30)
            os.write(writing, resolver.search(query)[0].name.encode())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        name = pipe.read()
    os.waitpid(child, 0)
    return name


forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows does not fork")
despite_threads = pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")


@forks
@despite_threads
def test_a_child_forked_during_indexing_can_search(stalled):
    _, view = stalled
    assert found_in_a_child(view, "sloth") == "slow"


@pytest.fixture
def large(tmp_path):
    for number in range(450):
        write_skill(tmp_path / "large", f"skill-{number:03}", body=f"word{number} shared")
    time.sleep(0.1)  # a file that is newer than a tick of the clock is never cached
    return tmp_path / "large"


@forks
@despite_threads
def test_children_forked_among_busy_threads_can_search(large):
    resolver = Resolver(large, *LIBRARY)
    done = threading.Event()
    answers = set()

    def keep_searching():
        while not done.is_set():
            answers.add(resolver.search("word7 shared")[0].name)

    threads = [threading.Thread(target=keep_searching) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        answers.update([found_in_a_child(resolver, "word7 shared") for _ in range(8)])
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert answers == {"skill-007"}


def test_two_installs_keep_their_own_caches(large, tmp_path):
    program = """
import sys
opened = []
sys.addaudithook(lambda event, args: event == "open" and str(args[0]).endswith("SKILL.md") and opened.append(args[0]))
import skillhost
skillhost.Resolver(sys.argv[1]).search("shared")
print(len(set(opened)))
"""
    other = tmp_path / "other"
    shutil.copytree(REPOSITORY / "skillhost", other / "skillhost")
    (other / "skillhost/library/newer.py").touch()  # in the code that fills the caches

    def files_read(install):
        return int(subprocess.check_output([sys.executable, "-c", program, large], cwd=install))

    assert [files_read(install) for install in (REPOSITORY, other, REPOSITORY, other)] == [450, 450, 0, 0]
