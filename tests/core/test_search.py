import asyncio
import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillhost import Resolver, Skill, SkillhostError
from support.skills import cli, names, skill_text, write_skill

SKILLS = [
    skill_text("accounts", "Work with the accounts service", "Call getUserId before anything else."),
    skill_text("cv", "Rédiger un résumé de carrière"),
    skill_text("invoices-zh", "处理发票和报销单据"),
    skill_text("weather-zh", "查询天气预报"),
    skill_text("minutes-ja", "会議の議事録をまとめる"),
    *(skill_text(name, f"Review {language} code") for name, language in (("r1", "C"), ("r2", "C++"), ("r3", "C#"))),
    skill_text("sales-th", "สร้างรายงานการขาย"),
    skill_text("pdf", "Small helper"),
    skill_text("pdf-forms", "PDF forms: fill a PDF, flatten a PDF", "pdf pdf pdf"),
    skill_text("deploy", "Ship it", extra="when_to_use: rolling out a canary\n"),
    skill_text("flags", "Manage a feature flag", "Flag rules."),
    skill_text("vexillology", "Flag design, with each feature explained", "Flag rules."),
]
RESOLVER = Resolver(*map(Skill.from_text, SKILLS), scopes=())


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("how do I get the user id", "accounts"),
        ("getuserid", "accounts"),
        ("resume carriere", "cv"),
        ("RÉSUMÉ", "cv"),
        ("帮我报销这张发票", "invoices-zh"),
        ("明天的天气怎么样", "weather-zh"),
        ("議事録を作ってください", "minutes-ja"),
        ("据", "invoices-zh"),
        ("รายงาน", "sales-th"),
        ("review my C++ code", "r2"),
        ("review my c# code", "r3"),
        ("pdf", "pdf"),
        ("PDF", "pdf"),
        ("filling in forms", "pdf-forms"),
        ("canary", "deploy"),
        ("feature flag", "flags"),
    ],
)
def test_the_right_skill_comes_first(query, expected):
    assert RESOLVER.search(query)[0].name == expected


def test_asearch_finds_the_same():
    assert names(asyncio.run(RESOLVER.asearch("pdf", limit=2))) == ["pdf", "pdf-forms"]


def test_nothing_is_found_for_unrelated_words():
    assert RESOLVER.search("zebra") == RESOLVER.search("") == RESOLVER.search("pdf", limit=0) == []


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(st.characters()) | st.text("\"'*^:(){}-+ NEARORNOTAND\0\ud800pdf"))
def test_any_text_is_a_safe_query(query):
    assert len(RESOLVER.search(query, limit=3)) <= 3


def test_a_view_filters_before_the_limit():
    assert names(RESOLVER.view(exclude=["pdf-forms"]).search("fill a pdf", limit=1)) == ["pdf"]


def test_private_skills_compete_on_equal_terms_and_stay_private():
    private = [skill_text("toggles", "Feature flag toggles: retire a stale feature flag"), skill_text("x", "One flag")]
    view = RESOLVER.view(add=map(Skill.from_text, private))
    assert names(view.search("retire a feature flag", limit=2)) == ["toggles", "flags"]
    assert "toggles" not in names(RESOLVER.search("retire a feature flag"))


def test_the_model_cannot_find_a_skill_that_only_the_user_may_invoke():
    resolver = Resolver(Skill.from_text(skill_text("wipe", extra="disable-model-invocation: true\n")))
    assert "wipe" not in resolver.session().call("search_skills", {"query": "wipe"}).text
    assert names(resolver.search("wipe")) == ["wipe"]


def test_search_follows_a_refresh(tmp_path):
    write_skill(tmp_path, "animals", body="otters")
    resolver = Resolver(tmp_path)
    assert resolver.search("otter")
    write_skill(tmp_path, "animals", body="badger")
    resolver.refresh()
    assert (resolver.search("otter"), names(resolver.search("badger"))) == ([], ["animals"])


def test_without_fts5_the_cause_is_named(tmp_path, monkeypatch):
    class WithoutFts5(sqlite3.Connection):
        def execute(self, statement, *parameters):
            return super().execute(statement.replace("using fts5", "using absent"), *parameters)

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *args, **options: connect(*args, factory=WithoutFts5, **options))
    write_skill(tmp_path, "pdf")
    with pytest.raises(SkillhostError, match="needs SQLite with FTS5"):
        Resolver(tmp_path, scopes=()).search("pdf")
    result = cli("search", "pdf", "-s", tmp_path)
    assert result.exit_code == 1
    assert "needs SQLite with FTS5" in result.stderr


@pytest.mark.parametrize(
    ("body", "query"),
    [
        ("Deploy to Acme™ today", "acme"),
        ("Deploy to Acme™ in Zürich", "acme"),
        ("⚠️Rollback first", "rollback"),
        ("Open the \ufb01rewall", "firewall"),
        ("Visit the cafe\u0301", "caf\xe9"),
        ("Use \uff27\uff30\uff35 nodes", "gpu"),
        ("\u30ab\u3099\u30a4\u30c8\u3099を読む", "ガイド"),
        ("调用getUserId接口", "user"),
    ],
)
def test_a_word_is_found_however_it_was_typed(body, query):
    assert names(Resolver(Skill.from_text(skill_text("a", body=body))).search(query)) == ["a"]
