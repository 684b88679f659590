"""An outage is `unavailable`, and is forgotten when it ends. The clients are real, and the servers are on loopback."""

import json
import shutil
import uuid

import pytest

from tests.support.apt import apt_base, serve_apt_archive
from tests.support.index import tar_of, wheel

# Servers often let an error page be cached.
CACHED = {"Cache-Control": "public, max-age=3600"}
PAGE = (200, {"Content-Type": "text/html"} | CACHED, b"<html><title>Maintenance</title><a href='/x'>Status</a></html>")
NOT_FOUND = (404, {}, b"")
BUSY = (503, {}, b"")
SILENCE = (None, {}, b"")


def under(prefix, answer):
    return lambda path: answer if path.startswith(prefix) else None


def redirect_to_login(path):
    return PAGE if path == "/login" else (302, {"Location": "/login"}, b"")


@pytest.fixture
def pkg(user, index):
    """A package with two releases, on the user's index. No cache has seen its name."""
    name = f"lamp{uuid.uuid4().hex[:8]}"
    user.env = {"PIP_INDEX_URL": index.url, "UV_HTTP_RETRIES": "0"}
    index.publish(name, "1.0")
    index.publish(name, "2.0")
    return name


def check_recovers(user, index, matrix, fault, words=""):
    index.fault = fault
    during = user.run(matrix)
    assert set(during.outcomes.values()) == {"unavailable"}, during.out
    assert all(words in cell["summary"] for cell in during.cells.values())
    index.fault = lambda path: None
    after = user.run(matrix, "--rerun-failed")
    assert set(after.outcomes.values()) == {"pass"}, after.out


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        pytest.param(under("/", PAGE), '"Maintenance"', id="maintenance page"),
        pytest.param(under("/", (*PAGE[:2], b"")), "not a list of packages", id="empty page", marks=pytest.mark.slow),
        pytest.param(redirect_to_login, "redirect", id="login", marks=pytest.mark.slow),
        pytest.param(under("/", NOT_FOUND), "no package at all", id="404 for everything"),
        pytest.param(lambda path: PAGE if "-2.0-" in path else None, "other than the file", id="page for a wheel"),
    ],
)
def test_an_index_that_answers_wrongly(user, index, pkg, fault, words):
    matrix = f"""
        python: 3.11
        axes: {{lib: {{pip: {pkg}, values: [2.0, latest]}}}}
        run: python -c "import {pkg}; assert {pkg}.version == '2.0'"
    """
    check_recovers(user, index, matrix, fault, words)


def test_a_truncated_wheel(user, index, pkg):
    fault = under("/files/", (200, CACHED, wheel(pkg, "2.0")[1][:200]))
    check_recovers(user, index, f"python: 3.11\npip: {pkg}==2.0\nrun: 'true'", fault)


def test_an_outage_of_a_build_dependency(user, index, pkg):
    name, content = wheel(f"{pkg}source", "1.0")
    backend = f"def build_wheel(folder, *_, **__):\n open(folder + '/{name}', 'wb').write({content!r}); return '{name}'"
    index.publish(f"{pkg}backend", "1.0", backend)
    files = {
        "a/pyproject.toml": f"[build-system]\nrequires = ['{pkg}backend']\nbuild-backend = '{pkg}backend'",
        "a/PKG-INFO": f"Metadata-Version: 2.2\nName: {pkg}source\nVersion: 1.0\n",
    }
    index.add(f"{pkg}source", f"{pkg}source-1.0.tar.gz", tar_of(files, "w:gz"))
    check_recovers(user, index, f"python: 3.11\npip: {pkg}source\nrun: 'true'", under(f"/simple/{pkg}backend", PAGE))


def test_an_outage_that_ends_before_the_index_is_asked(user, index, pkg):
    answers = iter([PAGE])
    index.fault = lambda path: next(answers, None)
    assert user.run(f"python: 3.11\npip: {pkg}\nrun: 'true'").cell["outcome"] == "pass"


def test_real_refusals_stand(user, index, pkg):
    index.publish(f"{pkg}app", "1.0", requires=[f"{pkg}<2"])
    index.publish(f"{pkg}orphan", "1.0", requires=[f"{pkg}absent"])
    index.add(f"{pkg}bad", f"{pkg}bad-1.0-py3-none-any.whl", wheel("another", "1.0")[1])
    index.projects[f"{pkg}empty"] = []
    values = f"[{pkg}app, {pkg}orphan, {pkg}bad, {pkg}empty, {pkg}typo, {pkg}==3]"
    done = user.run(f"python: 3.11\npip: [{pkg}==2.0, '{{{{ a }}}}']\naxes: {{a: {values}}}\nrun: 'true'")
    assert set(done.outcomes.values()) == {"uninstallable"}, done.out


def test_as_of_on_an_index_without_upload_times(user, index, pkg):
    for file in index.projects[pkg]:
        del file["upload-time"]
    cell = user.run(f"python: 3.11\npip: {pkg}\nas_of: 2025-01-01\nrun: 'true'").cell
    assert (cell["outcome"], "upload times" in cell["summary"]) == ("unavailable", True)


def test_discover_keeps_its_last_list_during_maintenance(user, index, pkg):
    user.write("m.yaml", f"run: x\naxes: {{lib: {{pip: {pkg}, discover: {{last: 1}}}}}}")
    assert "lib=2.0" in user("matrix", "expand", "m.yaml").out
    index.fault = under("/", PAGE)
    during = user("matrix", "expand", "m.yaml", "--refresh")
    assert ("lib=2.0" in during.out, "last list is used" in during.err) == (True, True)


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(under("/", BUSY), id="503"),
        pytest.param(under("/", PAGE), id="maintenance page", marks=pytest.mark.slow),
        pytest.param(under("/files/", PAGE), id="page for a wheel", marks=pytest.mark.slow),
    ],
)
def test_pip_in_setup(user, index, pkg, fault):
    matrix = f"python: 3.11\nsetup: pip install --retries 0 --no-cache-dir {pkg}\nrun: python -c 'import {pkg}'"
    check_recovers(user, index, matrix, fault)


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("wget")), reason="needs curl and wget")
@pytest.mark.parametrize("answer", [SILENCE, BUSY, PAGE], ids=["empty reply", "503", "captive portal"])
def test_downloads_in_setup(user, index, answer):
    name = f"{uuid.uuid4().hex}.tar.gz"
    index.files[name] = tar_of({"a": "b"}, "w:gz")
    url = f"http://{index.address}/files/{name}"
    matrix = f"""
        setup: cd "$TMPDIR"; {{{{ fetch }}}}
        axes:
          fetch:
            - curl -fsS {url} | tar xz
            - curl -fs -o a.tgz {url}; tar xzf a.tgz
            - curl -fs {url} | cat > a.tgz; tar xzf a.tgz
            - wget -q -t1 -O a.tgz {url}; tar xzf a.tgz
        run: "true"
    """
    check_recovers(user, index, matrix, under("/", answer))


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_a_setup_that_fails_for_its_own_reasons(user, index, pkg):
    done = user.run(f"""
        setup: "{{{{ script }}}} # {pkg}"
        axes:
          script:
            - exit 1
            - set -x; echo no such compiler; false
            - if curl --version; then
            - curl -fsS http://{index.address}/files/absent
            - curl -fsS {index.url}/{pkg}/ > /dev/null; make-it
            - curl --no-such-option
        include:
          - {{python: 3.11, script: pip install {pkg}==3}}
        run: "true"
    """)
    assert set(done.outcomes.values()) == {"uninstallable"}, done.out
    assert "it printed nothing" in done.cells["script=exit 1"]["summary"]
    assert not any("envdoctor:" in cell["summary"] for cell in done.cells.values())


@pytest.mark.skipif(not shutil.which("npm", path="/usr/local/bin:/usr/bin"), reason="needs the system's npm")
def test_npm_in_setup(user, index):
    registry = (200, {"Content-Type": "application/json"}, b"{}")
    answers = {"portal": PAGE, "busy": BUSY}

    def answer(path):
        return registry if path == "/working/-/ping" else answers.get(path.split("/")[1], NOT_FOUND)

    index.fault = answer
    done = user.run(f"""
        setup: cd "$TMPDIR"; npm install --fetch-retries 0 --registry http://{index.address}/{{{{ a }}}} @a/b
        axes: {{a: [portal, busy, empty, working]}}
        run: "true"
    """)
    assert list(done.outcomes.values()) == ["unavailable", "unavailable", "unavailable", "uninstallable"], done.out


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_git_remote_that_answers_with_an_empty_page(user, index):
    index.fault = under("/", (200, {}, b""))
    matrix = f"sources: {{a: {{git: 'http://{index.address}/a.git', ref: v1}}}}\nrun: 'true'"
    assert user.run(matrix, ENVDOCTOR_NO_DOWNLOAD=None).cell["outcome"] == "unavailable"


def serve_channel(path):
    """Answer as a conda channel whose package for each platform is called `lamp`."""
    _, subdir, file = path.strip("/").split("/")
    if file != "repodata.json":
        return NOT_FOUND
    name = "other" if subdir == "noarch" else "lamp"
    record = {"name": name, "version": "1", "build": "0", "build_number": 0, "subdir": subdir, "depends": []}
    packages = {f"{name}-1-0.tar.bz2": record}
    return 200, CACHED, json.dumps({"info": {"subdir": subdir}, "packages": packages}).encode()


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(lambda path: PAGE if path.endswith(".json") else NOT_FOUND, id="repodata is HTML"),
        pytest.param(lambda path: (200, CACHED, b"{}") if path.endswith(".json") else NOT_FOUND, id="empty repodata"),
        pytest.param(lambda path: serve_channel(path) if "noarch" in path else NOT_FOUND, id="no platform folder"),
    ],
)
def test_a_conda_channel_that_answers_wrongly(user, index, fault):
    user.env = {"CONDA_CHANNEL_ALIAS": f"http://{index.address}", "ENVDOCTOR_CACHE": user.folder / "cache"}
    index.fault = fault
    assert user.run("conda: lamp=2\nrun: 'true'").cell["outcome"] == "unavailable"
    index.fault = serve_channel
    assert user.run("conda: lamp=2\nrun: 'true'").cell["outcome"] == "uninstallable"


@pytest.fixture
def base_with_archive(docker_user, docker_client, index):
    with apt_base(docker_user, docker_client, f"http://{index.address}") as base:
        yield base


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        pytest.param(
            serve_apt_archive("Date: Sun, 01 Jan 2023 00:00:00 UTC\nValid-Until: Mon, 01 Jan 2024 00:00:00 UTC"),
            "is expired",
            id="expired",
        ),
        pytest.param(
            serve_apt_archive("Date: Fri, 01 Jan 2100 00:00:00 UTC"),
            "not valid yet",
            id="from the future",
            marks=pytest.mark.slow,
        ),
        pytest.param(under("/", PAGE), "", id="captive portal", marks=pytest.mark.slow),
        pytest.param(under("/", NOT_FOUND), "", id="404 for everything", marks=pytest.mark.slow),
    ],
)
def test_an_apt_archive_that_answers_wrongly(docker_user, index, base_with_archive, fault, words):
    matrix = f"""
        base: {base_with_archive}
        axes:
          by:
            values:
              key: {{apt: lamp}}
              setup: {{setup: apt-get update && apt-get install -y lamp}}
        run: "true"
    """
    index.fault = fault
    for cell in docker_user.run(matrix).cells.values():
        assert (cell["outcome"], words in cell["summary"]) == ("unavailable", True), cell["summary"]
    index.fault = serve_apt_archive()
    after = docker_user.run(matrix)
    assert set(after.outcomes.values()) == {"uninstallable"}
    assert "bulb" in after.cells["by=key"]["summary"]
