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
