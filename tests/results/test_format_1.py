"""format-1/site was written by real runs of format-1/project. Every release must read it, so it is never made again."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from envdoctor import read_results
from envdoctor.results.document import encode

FIXTURE = Path(__file__).with_name("format-1")
DOCUMENTS = sorted([*FIXTURE.glob("site/*/results.json"), *FIXTURE.glob("site/*/runs/*.json")])


@pytest.fixture
def site(console):
    shutil.copytree(FIXTURE / "project", console.folder, dirs_exist_ok=True)
    return shutil.copytree(FIXTURE / "site", console.folder / "site")


def entry_ids(site):
    return [element.text for element in ElementTree.parse(site / "feed.xml").findall("{*}entry/{*}id")]


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_every_stored_field_is_still_read():
    assert len(DOCUMENTS) == 7
    for path in DOCUMENTS:
        assert holds(json.loads(encode(read_results(path))), json.loads(path.read_text())), path


def test_it_is_rebuilt_with_the_same_feed_entries(console, site):
    assert console("report", "build", "site").code == 0
    assert len(entry_ids(site)) == 2 and entry_ids(site) == entry_ids(FIXTURE / "site")
    assert "2.0.dev1 → 2.0.dev2" in (site / "widget/index.html").read_text()
    assert "It sends itself the signal." in (site / "endings/index.html").read_text()
    assert all((site / path.relative_to(FIXTURE / "site")).read_bytes() == path.read_bytes() for path in DOCUMENTS)


@pytest.mark.parametrize(("version", "verdict", "code"), [("2.0.dev2", "broken", 1), ("2.0.dev3", "ok", 0)])
def test_it_is_checked_against(console, site, version, verdict, code):
    (console.folder / "freeze.txt").write_text(f"formatone=={version}\n")
    done = console("check", "site/widget", "--paste", "freeze.txt", "--set", "mode=fast", "--json")
    assert (done.json["verdict"], done.code) == (verdict, code)


def test_a_cell_is_replayed_without_its_project(console, site):
    (console.folder / "repro.sh").unlink()
    done = console("matrix", "replay", "site/endings", "ending=fail,size=large", "--engine", "local")
    assert "error: large is too much" in done.out + done.err


def test_a_run_goes_on_top_of_it(console, site):
    before = console.cells("site/endings")
    console("matrix", "run", "endings.yaml", "--engine", "local", "--out", "site", "--only", "ending=pass,fail")
    after = console.results("site/endings")
    assert after.changes == [] and len(list(site.glob("endings/runs/*.json"))) == 3
    assert not any(cell.outdated for cell in after.cells), "the same matrix must still give the same recipes"
    assert {cell.id for cell in after.cells} == before.keys()
    kept = [cell.values["ending"] for cell in after.cells if cell.measured == before[cell.id].measured]
    assert kept == ["crash", "crash", "timeout", "build-failed", "uninstallable", "unavailable", "lapsed"]
