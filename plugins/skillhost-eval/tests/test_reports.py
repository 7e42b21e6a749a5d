"""The files for CI and for a browser."""

from html.parser import HTMLParser
from pathlib import Path

import junitparser
import pytest

from support.skills import cli

HOSTILE = '<script>alert(1)</script><img src=x onerror="alert(2)"> ]]> \x00\x1b[2J \ud800 {{ 6 * 7 }}'


@pytest.fixture
def evaluated(library):
    library.give(
        "invoices", [{"query": "Correct this invoice"}, {"query": f"Track my late parcel {HOSTILE}", "id": HOSTILE}]
    )
    library.give("shipping", b"<b>not JSON</b>")
    result = cli(
        "eval", "skills", "--junit", "out/junit.xml", "--html", "out/report.html", "--save-baseline", "base.json"
    )
    assert "\x1b" not in result.stdout


def test_junit_agrees_with_the_exit_code(evaluated):
    report = junitparser.JUnitXml.fromfile("out/junit.xml")
    assert (report.tests, report.failures, [suite.name for suite in report]) == (3, 2, ["invoices", "shipping"])
    assert cli("eval", "skills", "--junit", "out/junit.xml", "--baseline", "base.json").exit_code == 0
    report = junitparser.JUnitXml.fromfile("out/junit.xml")
    assert (report.tests, report.failures, report.skipped) == (3, 0, 2)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.markup = set()
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.markup |= {tag, *dict(attributes)}

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_text_stays_text(evaluated):
    page = Page(Path("out/report.html").read_text(encoding="utf-8"))
    assert page.markup.isdisjoint({"script", "img", "link", "src", "href", "onerror"})
    assert r'<script>alert(1)</script><img src=x onerror="alert(2)"> ]]> \x00\x1b[2J \ud800 {{ 6 * 7 }}' in page.text
    assert "This is a proxy" in page.text
