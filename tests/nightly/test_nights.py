"""The nightly workflow's own steps, night after night, against an index on loopback."""

import html
import json
import re
import subprocess
from xml.etree import ElementTree

import pytest

from tests.nightly.github import DOCUMENTED_WORKFLOW, ROOT, git

WORKFLOW = (ROOT / ".github/workflows/nightly.yml").read_text()
ATOM = "{http://www.w3.org/2005/Atom}"
FROM_THIS_PROJECT = ("pyproject.toml", "scripts/nightly-site", "scripts/check-pages", "scripts/common.sh")
THREE_ENVIRONMENTS = "axes: {n: [1, 2, 3]}\nsetup: 'echo {{ n }}'\nrun: 'true'\n"


def stored(github, name):
    return json.loads((github.pages / name / "results.json").read_text())


def feed(github):
    """Oldest first: each entry's id, kind, link and text."""
    return [
        (
            entry.find(f"{ATOM}id").text,
            entry.find(f"{ATOM}category").get("term"),
            entry.find(f"{ATOM}link").get("href"),
            " ".join("".join(entry.itertext()).split()),
        )
        for entry in reversed(ElementTree.parse(github.pages / "feed.xml").findall(f"{ATOM}entry"))
    ]


def page(github, name):
    markup = re.sub(r"(?s)<(script|style)\b.*?</\1>", "", (github.pages / name / "index.html").read_text())
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


@pytest.fixture
def night(github, upstream):
    def night(result, status=None):
        github.env |= upstream.later(status)
        jobs = github.play(WORKFLOW)
        [publish] = jobs["publish"]
        assert publish.result == result, "\n".join(job.log for runs in jobs.values() for job in runs)
        return publish

    return night


def test_a_nightly_breaks_the_repro_and_a_later_one_fixes_it(github, upstream, night):
    github.commit({"matrices/lib.yaml": upstream.matrix(last=1)}, FROM_THIS_PROJECT)
    upstream.build(1)
    night("success")
    assert feed(github) == []

    upstream.build(2)
    night("success")
    assert feed(github) == []

    upstream.build(3, broken=True)
    broken = night("failure")
    cause = f"{upstream.name} 2.0.dev2 → 2.0.dev3"
    sides = "Last good lib 2.0.dev2 First bad lib 2.0.dev3"
    for words in ("Since the run before Regressed", "SIGABRT", cause, sides, "no unexpected failure: 2.0.dev2"):
        assert words in page(github, "lib")
    assert "Regressed" in broken.summary and f"{github.url}/lib/index.html" in broken.summary
    [regression] = feed(github)

    night("failure", status=503)
    after_outage = stored(github, "lib")
    assert {cell["id"]: (cell["outcome"], cell["lapse"]["outcome"]) for cell in after_outage["cells"]} == {
        "lib=2.0.dev3,mode=safe": ("pass", "unavailable"),
        "lib=2.0.dev3,mode=fast": ("crash", "unavailable"),
    }
    assert after_outage["changes"] == []

    upstream.build(4)
    night("success")
    for words in ("Since the run before Fixed", "Last bad lib 2.0.dev3 First good lib 2.0.dev4", cause, sides):
        assert words in page(github, "lib")
    assert "no unexpected failure: 2.0.dev4" in page(github, "lib")
    first, second = feed(github)
    assert first == regression
    assert (first[1], second[1]) == ("regressed", "fixed")
    assert all(words in first[3] for words in ("Last good: lib 2.0.dev2", "First bad: lib 2.0.dev3", cause, "fast"))
    assert "First good: lib 2.0.dev4" in second[3] and second[2].startswith(f"{github.url}/lib/")
    assert len(list(github.pages.glob("lib/runs/*.json"))) == 5
    assert git(github.origin, "rev-list", "--count", "envdoctor-site", "main").strip() == "6"


@pytest.mark.slow
def test_a_lost_shard_and_a_bad_matrix_fail_the_night_and_cost_no_result(github, night):
    github.commit(
        {"matrices/a.yaml": "run: 'true'\n", "matrices/b.yaml": f"name: other\n{THREE_ENVIRONMENTS}"}, FROM_THIS_PROJECT
    )
    night("success")
    before = {name: stored(github, name) for name in ("a", "other")}

    github.commit({"matrices/a.yaml": "rnu: 'true'\n"})
    github.lost = (2,)
    publish = night("failure")
    assert "a: no part has run it" in publish.log and "other: Shard 2/3 is missing" in publish.log
    assert stored(github, "a") == before["a"]
    after = stored(github, "other")
    assert (after["pending"], after["changes"]) == (["n=2"], [])
    assert after["cells"][1] == before["other"]["cells"][1]
    assert "Partial run" in page(github, "other")


def test_the_documented_ten_lines_publish_and_keep_a_failing_run(github):
    assert len(DOCUMENTED_WORKFLOW.splitlines()) <= 10
    results = []
    for command in ("exit 0", "exit 1"):
        github.commit({"matrix.yaml": f"run: {command}\n"})  # where `matrix init .` writes it
        [[job]] = github.play(DOCUMENTED_WORKFLOW).values()
        results.append(job.result)
    assert results == ["success", "failure"], job.log
    assert [(kind, link.startswith(github.url)) for _, kind, link, _ in feed(github)] == [("regressed", True)]
    assert "Regressed" in job.summary
    assert git(job.folder / "work", "status", "--porcelain") == ""


@pytest.mark.slow
def test_the_action_replaces_another_pages_site_only_when_told(github):
    github.commit({"matrices/m.yaml": "run: 'true'\n", "matrix.yaml": "name: own\nrun: 'true'\n"})
    github.pages.mkdir()
    (github.pages / "index.html").write_text("Our manual")
    [[job]] = github.play(DOCUMENTED_WORKFLOW).values()
    assert (job.result, (github.pages / "index.html").read_text()) == ("failure", "Our manual")
    assert "is not envdoctor's" in job.log and github.url not in job.summary
    assert "m/results.json" in git(github.origin, "ls-tree", "-r", "envdoctor-site")

    [[job]] = github.play(DOCUMENTED_WORKFLOW + "        with: {publish: replace}\n").values()
    assert (job.result, stored(github, "m")["name"], stored(github, "own")["name"]) == ("success", "m", "own")


@pytest.mark.parametrize("name", ["guide.html", "404.html"])
def test_a_pages_site_with_no_front_page_is_left_alone_too(github, name):
    github.pages.mkdir()
    (github.pages / name).write_text("Ours")
    assert subprocess.run([ROOT / "scripts/check-pages", github.url], capture_output=True).returncode == 2
