"""The worked examples in the reference pages show what the commands really print."""

import re
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def read_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (DOCS / page).read_text())


def check_examples(user, page):
    """Run each `$ envdoctor` line of the page, and look for the lines below it in the output."""
    examples = "".join(read_blocks(page, "console")).split("$ envdoctor ")[1:]
    assert examples
    for example in examples:
        arguments, *shown = example.splitlines()
        done = user(*shlex.split(arguments))
        printed = (done.out + done.err).splitlines()
        missing = [line for line in shown if line != "…" and line not in printed]
        assert missing == [], done.out + done.err


@pytest.mark.parametrize("page", ["commands.md", "nightly.md"])
def test_examples_with_a_shipped_matrix(user, page):
    check_examples(user, page)


def test_the_check_examples(user):
    [freeze] = read_blocks("check.md", "text")
    user.write("freeze.txt", freeze)
    user("matrix", "run", "jinja2-markupsafe.yaml", "--engine", "local")
    check_examples(user, "check.md")


def test_the_include_example(user):
    [matrix] = [block for block in read_blocks("format.md", "yaml") if "include:" in block]
    user.write("cells.yaml", matrix)
    check_examples(user, "format.md")
