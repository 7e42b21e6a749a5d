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


def upload(text, folder="menu"):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(f"{folder}/SKILL.md", text)
    return data.getvalue()


def test_a_good_upload_is_offered_to_its_tenant_alone(page):
    assert page["accept"]("teahouse", upload(skill_text("menu"))) == (True, [])
    assert "menu" in names(page["view_for"]("teahouse").skills())
    assert "menu" not in names(page["view_for"]("bikeshop").skills())


def test_uploads_add_up_and_outlast_a_restart(page):
    page["accept"]("teahouse", upload(skill_text("menu")))
    state = page["view_for"]("teahouse").session(preload=["menu"]).state()
    page["accept"]("teahouse", upload(skill_text("hours"), "hours"))
    assert {"hours", "menu"} <= set(names(page["view_for"]("teahouse").skills()))

    page["views"].clear()
    resumed = page["view_for"]("teahouse").session(state=state)
    resumed.call("load_skill", {"name": "hours"})
    assert resumed.active == ["menu", "hours"]


@pytest.mark.parametrize("data", [b"no archive", upload("No frontmatter.")], ids=["archive", "skill"])
def test_a_bad_upload_is_explained(page, data):
    accepted, findings = page["accept"]("teahouse", data)
    assert not accepted and not page["archives"]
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
