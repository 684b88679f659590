from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from envdoctor.report.formats.markdown import format_markdown
from tests.report.samples import MARKUP, full_of_markup, matrix, night, store, tesseract

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def written(*runs, site_url=None):
    return format_markdown([(run, Path(run.name)) for run in runs], site_url)


def structure(text):
    tokens = [inner for token in PARSER.parse(text) for inner in token.children or [token]]
    return [token.type for token in tokens if token.type not in ("text", "text_special")]


def test_it_has_the_verdict_findings_grid_and_link():
    text = written(tesseract(), site_url="https://example.org/reports")
    assert "**9 of 15 configurations are broken**" in text
    assert "[full report](https://example.org/reports/tesseract/index.html)" in text
    assert "  - Change model to tessdata_best (passes for all 3)\n" in text
    assert "| 5.5.0 | **✕ fail** | **✕ fail** | **✕ fail** | ✓ pass | ✓ pass |" in text
    assert structure(text).count("td_open") == 18


def test_it_says_what_changed(tmp_path):
    store(tmp_path, night(2))
    assert "Last good: widget 1.0.dev2 · First bad: widget 1.0.dev3" in written(store(tmp_path, night(3)))


@pytest.mark.parametrize("word", [MARKUP, "1. a", "- a", "# a\n\n> b", "``a", "a\\", "~~a~~ __b__", "---", "<a>|"])
def test_users_text_adds_no_structure(word):
    assert structure(written(full_of_markup(word))) == structure(written(full_of_markup("plain")))


def test_users_text_reads_as_typed_and_mentions_nobody():
    heading = PARSER.parse(written(full_of_markup()))[1]
    assert "".join(token.content for token in heading.children) == MARKUP.replace("@", "@\u2060")


def test_many_large_matrices_fit_in_a_comment():
    axes = {"a": list(map(str, range(30))), "b": list(map(str, range(30)))}
    large = matrix(axes, lambda a, b: {"outcome": "fail", "summary": a * 5000} if b == "7" else {})
    text = written(*[large] * 20)
    assert len(text) < 65_536
    assert text.count("30 of 900 configurations fail") == 20
