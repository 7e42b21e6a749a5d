from support.docs import blocks, run_page
from support.skills import write_skill


def test_the_page_on_tools(project):
    report = "import sys; print(sys.argv[1])"
    files = {"tools/refunds.py": blocks("docs/tools.md")[0], "scripts/report.py": report}
    write_skill(project / "skills", "shop", files=files)
    assert run_page("docs/tools.md")["shop"].run_script("scripts/report.py", "May").strip() == "May"


def test_the_page_on_scripts():
    assert run_page("docs/scripts.md")["result"].files[0].name == "ann.txt"


def test_the_page_on_security():
    page = run_page("docs/security.md")
    assert page["reviewed"].digest() != page["edited"].digest()
