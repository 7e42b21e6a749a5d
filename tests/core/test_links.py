from skillhost import Skill
from support.skills import skill_text

BODY = """\
See [forms](./FORMS.md#top) and `a
[code](no.md)` then ![chart](assets/a%20b.png "title"),
[![badge](b.svg)](<my docs/>) and [shared][ref].

```
[fenced](no.md)
```

    [indented](no.md)

> - [web](https://example.com/a.md) [mail](mailto:a@example.com) [anchor](#top) [root](/etc/x) <https://example.com>
>   [windows](references\\a.md?raw=1)

<!-- [comment](no.md) -->

[ref]: ../other/SKILL.md
"""


def test_relative_links_outside_code_come_with_their_lines():
    assert Skill.from_text(skill_text("a", body=BODY)).links() == [
        ("FORMS.md", 5),
        ("assets/a b.png", 6),
        ("my docs", 7),
        ("b.svg", 7),
        ("../other/SKILL.md", 7),
        ("references/a.md", 16),
    ]


def test_lines_are_right_after_wide_characters_and_in_a_link_over_several_lines():
    body = "日本語 🙂\n" * 20 + "[two\nlines](a.md) [b](\nb.md)\n[c](é.md)\n"
    assert Skill.from_text(skill_text("a", body=body)).links() == [("a.md", 25), ("b.md", 26), ("é.md", 28)]


def test_an_email_address_and_an_images_description_are_no_links():
    body = "<team@example.com> ![see [this](no.md)](chart.png)"
    assert Skill.from_text(skill_text("a", body=body)).links() == [("chart.png", 5)]
