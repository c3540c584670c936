"""The manual lists what the product has, and its links lead somewhere."""

import re
from pathlib import Path

from cellsight.runs.columns import COLUMN_NAMES
from cellsight.runs.options import RunOptions, flag
from cellsight.runs.outputs import RESULTS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")]
    assert [page for page in pages if f"]({page})" not in readme] == []


def test_every_flag_is_listed():
    listed = (ROOT / "docs/commands.md").read_text().replace("--no-", "--")
    assert [name for name in RunOptions.model_fields if f"`{flag(name)}`" not in listed] == []


def test_every_result_and_column_is_listed():
    listed = (ROOT / "docs/results.md").read_text()
    assert [name for name in (*RESULTS, *COLUMN_NAMES) if f"`{name}`" not in listed] == []
