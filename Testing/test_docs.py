"""The docs' links lead somewhere, and the docs name every command and function."""

import re

import typer.main

import TumorTransformerLib as library
from TumorTransformerLib.cli.main import app

from .helpers import ROOT

PAGES = {path: path.read_text("utf-8") for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}


def prose(text):
    return re.sub(r"```.*?```", "", text, flags=re.DOTALL)


def anchors(text):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.+)$", prose(text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_to_a_file_and_a_heading_and_every_page_is_in_the_readme():
    dead, from_readme = [], set()
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(text)):
            target = (page.parent / name).resolve() if name else page
            if not target.exists() or (anchor and anchor not in anchors(PAGES[target])):
                dead.append(f"{page.name}: {name}#{anchor}")
            if page.name == "README.md":
                from_readme.add(target)
    assert not dead
    assert PAGES.keys() - from_readme <= {ROOT / "README.md"}


def test_the_docs_name_every_command_and_function_and_no_other_command():
    commands, text = set(typer.main.get_command(app).commands), "\n".join(PAGES.values())
    assert set(re.findall(r"(?:^|`| {2})tumor-transformer (\w+)", text, re.MULTILINE)) <= commands
    assert [name for name in commands if not re.search(rf"(`|tumor-transformer ){name}\b", text)] == []
    functions = [name for name in library.__all__ if name.islower()]
    assert [name for name in functions if not re.search(rf"`{name}\b", PAGES[ROOT / "docs/library.md"])] == []
