import json
import os
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.local_files import SITE_MARKER
from envdoctor.report.formats.markdown import format_markdown
from envdoctor.report.site.write import write_site
from envdoctor.report.views.commands import format_replay_command
from tests.report.samples import (
    CRASH,
    all_passing,
    cell,
    days_ago,
    full_of_markup,
    jinja,
    log_name,
    matrix,
    store,
    tesseract,
)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_site_has_its_files_and_is_the_same_when_built_again(publish, site):
    publish(tesseract(), jinja())
    before = contents(site)
    wanted = {SITE_MARKER, ".nojekyll", "index.html", "feed.xml", "jinja/index.html", "tesseract/badge.svg"}
    assert wanted <= set(map(str, before))
    assert json.loads((site / "index.json").read_text()) == {"matrices": ["jinja", "tesseract"]}
    write_site(site)
    assert contents(site) == before


def test_the_site_url_is_remembered_and_checked(publish, site):
    publish(jinja(), site_url="https://example.org/reports")
    write_site(site)
    assert 'href="https://example.org/reports/feed.xml"' in (site / "feed.xml").read_text()
    assert "(https://example.org/reports/jinja/index.html)" in format_markdown([(jinja(), site / "jinja")])
    with pytest.raises(EnvdoctorError, match="not an http or https URL"):
        write_site(site, site_url="example.org")


def test_only_leaves_other_pages_alone_unless_they_are_behind(publish, site):
    page = publish(tesseract(at=days_ago(1))) / "index.html"
    before = page.stat().st_ino
    publish(jinja(), only="jinja")
    assert page.stat().st_ino == before
    assert "9 of 15 configurations are broken" in (site / "index.html").read_text()
    publish(all_passing(tesseract(), at=days_ago(0)), only="jinja")
    assert "All 15 configurations pass" in page.read_text()


def test_old_chunks_are_removed(publish):
    old = set((publish(tesseract(at=days_ago(1))) / "data").glob("*.js"))
    new = set((publish(all_passing(tesseract(), at=days_ago(0))) / "data").glob("*.js"))
    assert (len(new), old & new) == (len(old), set())


@pytest.mark.parametrize("document", ['{"format": 2}', '{"format": 1, "name"'])
def test_a_matrix_that_cannot_be_read_is_named_and_left_untouched(publish, site, caplog, document):
    folder = publish(tesseract(), jinja())
    (folder / "results.json").write_text(document)
    before = contents(folder)
    (problem,) = write_site(site)
    assert contents(folder) == before
    assert str(folder) in problem
    assert str(folder) in caplog.text
    assert "Training from a start model" in (site / "index.html").read_text()


def test_matrices_written_at_once_are_all_in_the_index(site):
    script = (
        "import sys, pathlib; from tests.report.samples import *; from envdoctor.report.site.write import write_site;"
        "site, name = pathlib.Path(sys.argv[1]), sys.argv[2];"
        "[(store(site, matrix({}, name=name, title=f'{name}-{n}')), write_site(site, only=name)) for n in range(10)]"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    writers = [subprocess.Popen([sys.executable, "-c", script, site, name], env=environment) for name in "ab"]
    assert [writer.wait(300) for writer in writers] == [0, 0]
    assert all(f">{name}-9<" in (site / "index.html").read_text() for name in "ab")


def test_a_site_that_cannot_be_written_is_a_clear_error(site):
    site.write_text("a file")
    with pytest.raises(EnvdoctorError, match="Cannot write the report"):
        write_site(site)


def test_a_linked_log_is_not_published(site, tmp_path):
    (tmp_path / "private").write_text("not for the site")
    store(site, matrix({}, lambda: CRASH))
    log = site / "sample" / log_name(CRASH["summary"])
    log.unlink()
    log.symlink_to(tmp_path / "private")
    write_site(site)
    assert not any(b"not for the site" in content for content in contents(site / "sample" / "data").values())


@pytest.mark.parametrize(
    ("outcomes", "message", "colour"),
    [
        (["pass", "pass"], "2 passing", "#1a7f45"),
        (["pass", "crash"], "1 of 2 broken", "#c0262d"),
        (["pass", "unavailable"], "1 passing, partial", "#666d78"),
        (["error", "unavailable"], "not measured", "#666d78"),
    ],
)
def test_the_badge_is_green_only_when_everything_was_tried_and_passed(publish, outcomes, message, colour):
    folder = publish(matrix({"n": ["0", "1"]}, lambda n: {"outcome": outcomes[int(n)]}))
    parts = ElementTree.parse(folder / "badge.svg").find("{*}g")
    assert (parts[3].text, parts[2].get("fill")) == (message, colour)


def test_the_feed_is_valid_whatever_the_texts_hold(publish, site):
    results = full_of_markup("<a>&\x00\x1b[31m]]>\uffff")
    publish(all_passing(results, at=days_ago(1)), results)
    assert ElementTree.parse(site / "feed.xml").findtext("{*}entry/{*}title").startswith("<a>&]]>: ")


def test_the_command_survives_a_shell(site):
    command = format_replay_command(matrix({}), cell({"-opt": "$(x) 'y'"}), site, None)
    assert shlex.split(command)[3:] == [str(site / "results.json"), "--engine", "local", "--", "-opt=$(x) 'y'"]
