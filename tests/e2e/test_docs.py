"""The docs' examples, run as they are written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])


def read_code_blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.slow
def test_the_tutorial(user):
    codes = []
    listings = ["good.txt", "bad.txt"]
    for language, text in read_code_blocks("docs/tutorial.md"):
        if language == "console":
            command, *shown = text.splitlines()
            done = user(*shlex.split(command)[2:])
            codes.append(done.code)
            assert [line for line in shown if line.rpartition("…")[2] not in done.out] == [], done.out + done.err
        elif language == "sh":
            subprocess.run(text.replace("python3", sys.executable), shell=True, cwd=user.folder, check=True)
        elif language == "text":
            user.write(listings.pop(0), text)
        else:
            with (user.folder / {"python": "repro.py", "yaml": "remainder.yaml"}[language]).open("a") as file:
                file.write(text)
    assert codes == [0, 0, 1, 0, 0, 0, 1]


def test_the_readmes_matrix(user):
    [matrix] = [text for language, text in read_code_blocks("README.md") if language == "yaml"]
    [finding] = user.run(matrix).json["findings"]
    assert finding["text"] in (ROOT / "README.md").read_text()


def test_the_api_example(user):
    [code] = [text for language, text in read_code_blocks("docs/commands.md") if language == "python"]
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=user.folder, text=True)
    assert printed.startswith("Fails when markupsafe is ≥ 2.1.0")


def list_anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name}) |" not in readme] == []
