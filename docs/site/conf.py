"""Sphinx's settings for the manual. `nox -s docs` builds it.

The pages are plain GitHub Markdown. The source folder is the root of the repository, so that a link to a plugin's
README or to an example is the same on the site as in the repository.
"""

import re
from pathlib import Path

from sphinx.application import Sphinx

project = "skillhost"
extensions = ["myst_parser", "sphinx_copybutton"]

root_doc = "docs/index"
source_suffix = {".md": "markdown", ".py": "markdown"}
include_patterns = ["README.md", "docs/*.md", "docs/reference/*.md", "docs/examples/**", "plugins/*/README.md"]
exclude_patterns = [".*", "build", "tests"]  # only so that Sphinx does not walk through them
myst_heading_anchors = 4
smartquotes = False  # quoted values must stay as they are typed

html_theme = "furo"
html_title = "skillhost"
html_extra_path = ["index.html"]
html_copy_source = False
html_show_copyright = False
html_use_index = False


def navigation(index: str) -> str:
    """Turn each section of the index page that lists pages into a section of the sidebar."""
    toctrees = []
    for section in index.split("\n## ")[1:]:
        caption, _, body = section.partition("\n")
        entries = [f"{title} <{page}>" for title, page in re.findall(r"(?m)^- \[(.+?)\]\((.+?)\.md\)", body)]
        if entries:
            toctrees.append("\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", *entries, "```"]))
    return "\n\n".join(toctrees)


def adapt_page(app: Sphinx, docname: str, source: list[str]) -> None:
    """Add what only the site needs. Sphinx passes the page's text in a list of one item, to be replaced."""
    [text] = source
    outside_navigation = "---\norphan: true\n---\n"
    if docname == root_doc:
        source[0] = f"{text}\n{navigation(text)}\n"
    elif docname == "README":
        source[0] = outside_navigation + text
    elif docname.startswith("docs/examples/"):
        path = Path(app.env.doc2path(docname, base=False))
        language = "python" if path.suffix == ".py" else "text"
        source[0] = f"{outside_navigation}# `{path.as_posix()}`\n\n````{language}\n{text}````\n"


def setup(app: Sphinx) -> None:
    app.connect("source-read", adapt_page)
