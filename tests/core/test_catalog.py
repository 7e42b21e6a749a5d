import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillhost import Resolver, Skill, Source
from support.skills import skill_text, tool_names


def library(count, prefix="skill", length=300):
    skills = [Skill.from_text(skill_text(f"{prefix}-{n:04}", f"Topic{n} " + "x" * length)) for n in range(count)]
    return Source(name=prefix, scan=lambda: skills)


@pytest.fixture(scope="module")
def large():
    return library(1000)


def descriptions(session):
    return re.findall(r"(?m)^- [\w-]+: (.*)", session.instructions())


def test_a_catalog_that_fits_is_whole_and_offers_no_search():
    session = Resolver(library(5)).session()
    assert [len(text) for text in descriptions(session)] == [307] * 5
    assert tool_names(session) == ["load_skill"]


def test_descriptions_are_shortened_evenly_before_any_skill_is_left_out():
    short = Skill.from_text(skill_text("brief", "Short and whole."))
    session = Resolver(library(30), short).session(catalog_chars=5000)
    brief, *others = descriptions(session)
    assert (brief, len(others), len(set(map(len, others)))) == ("Short and whole.", 30, 1)
    assert 4950 < len(session.instructions()) <= 5000
    assert (session.catalog().shortened, session.catalog().unlisted) == (30, 0)


def test_a_large_library_lists_the_highest_precedence_and_counts_the_rest(large):
    session = Resolver(large, library(3, "zz-preferred")).session()
    assert session.instructions().count("- zz-preferred") == 3
    assert f"{1003 - len(descriptions(session))} more skills are not listed" in session.instructions()
    assert tool_names(session) == ["load_skill", "search_skills"]


def test_an_unlisted_skill_is_found_and_loaded(large):
    session = Resolver(large).session()
    assert "skill-0999" not in session.instructions()
    assert "skill-0999" in session.call("search_skills", {"query": "topic999"}).text
    assert session.call("load_skill", {"name": "skill-0999"}).pinned


def test_no_schema_or_error_grows_with_the_library(large):
    small, big = (Resolver(source).session(catalog_chars=1000) for source in (library(20), large))
    assert json.dumps(small.tools()) == json.dumps(big.tools())
    assert len(big.call("load_skill", {"name": "skill"}).text) < 200


def test_list_skills_pages_through_every_skill(large):
    session, found, page = Resolver(large).session(style="agentium"), [], 1
    while page:
        text = session.call("list_skills", {"page": page}).text
        found += re.findall(r"(?m)^- ([\w-]+):", text)
        page = (more := re.search(r"list_skills\(page=(\d+)\)", text)) and int(more[1])
    assert found == [f"skill-{n:04}" for n in range(1000)]
    assert session.call("list_skills", {"page": 99}).is_error


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 2000), min_size=1, max_size=25), st.integers(0, 6000))
def test_the_catalog_never_exceeds_its_budget_and_accounts_for_every_skill(lengths, budget):
    skills = [Skill.from_text(skill_text(f"s{n}", "é<" * (length // 2) + "x")) for n, length in enumerate(lengths)]
    session = Resolver(*skills, scopes=()).session(catalog_chars=budget)
    assert len(session.instructions()) <= budget
    assert len(descriptions(session)) + session.catalog().unlisted == len(skills)
    assert ("search_skills" in tool_names(session)) != session.catalog().fits
