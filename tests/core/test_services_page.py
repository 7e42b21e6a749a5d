"""The examples in docs/services.md."""

import asyncio
import io
import zipfile

import pytest

from support.docs import run_page
from support.skills import REPOSITORY, names, skill_text, write_skill


@pytest.fixture
def page(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    return run_page("docs/services.md")


def upload(text):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("menu/SKILL.md", text)
    return data.getvalue()


def test_a_good_upload_is_offered_to_its_tenant_alone(page):
    view, findings = page["accept"]("teahouse", upload(skill_text("menu")))
    assert findings == []
    assert "menu" in names(view.skills())
    assert "menu" not in names(page["bikeshop"].skills())


@pytest.mark.parametrize("data", [b"no archive", upload("No frontmatter.")], ids=["archive", "skill"])
def test_a_bad_upload_is_explained(page, data):
    view, findings = page["accept"]("teahouse", data)
    assert view is None
    assert findings[0].severity == "error"


def test_the_timer_brings_a_views_new_skill(page, tmp_path):
    view = page["resolver"].view(add=[tmp_path])
    write_skill(tmp_path, "new")

    async def main():
        timer = asyncio.create_task(page["keep_fresh"](0.01))
        async with asyncio.timeout(60):
            while "new" not in names(view.skills()):
                await asyncio.sleep(0.01)
        assert not timer.done()

    asyncio.run(main())
