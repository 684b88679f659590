"""pip environments on both engines, against an index on loopback."""

import uuid

import pytest

from tests.support.company import unused_port
from tests.support.index import tar_of, wheel


@pytest.mark.parametrize("anywhere", ["local", pytest.param("docker", marks=pytest.mark.slow)], indirect=True)
def test_locks_follow_the_index_and_nothing_else_rebuilds(index_user, index, pkg):
    index.publish(pkg, "1.0")
    index.publish(pkg, "0.5", yanked=True)
    index.publish("shade", "1.0", requires=[f"{pkg}>=1"])
    matrix = f"""
        python: 3.11
        run: python -c 'import {pkg}; assert {pkg}.version != "2.0"'
        axes:
          lamp: {{pip: {pkg}, values: [0.5, 1.0, latest, 9]}}
          shade: {{pip: shade, values: [none, 1.0]}}
    """
    first = index_user.run(matrix)
    broken = {name: outcome for name, outcome in first.outcomes.items() if outcome != "pass"}
    assert broken == dict.fromkeys(["lamp=0.5,shade=1.0", "lamp=9,shade=none", "lamp=9,shade=1.0"], "uninstallable")
    assert f"on {pkg}>=1" in first.cells["lamp=0.5,shade=1.0"]["summary"]
    lock = first.cells["lamp=latest,shade=1.0"]["lock"]
    assert lock["pip"] == {pkg: "1.0", "shade": "1.0"}
    assert lock["conda"]["python"].startswith("3.11.")

    index.publish(pkg, "2.0")
    index.requests.clear()
    again = index_user.run(matrix)
    assert (again.outcomes, again.built, index.requests) == (first.outcomes, False, [])

    assert not index_user.run(matrix, "--refresh", "--only", "lamp=1.0").built
    fresh = index_user.run(matrix, "--refresh", "--only", "lamp=latest", "--only", "shade=none")
    assert fresh.built
    assert fresh.cells["lamp=latest,shade=none"]["lock"]["pip"] == {pkg: "2.0"}
    assert fresh.outcomes["lamp=latest,shade=none"] == "fail"


@pytest.mark.parametrize("anywhere", ["local", pytest.param("docker", marks=pytest.mark.slow)], indirect=True)
def test_a_package_is_downloaded_once(index_user, index, pkg):
    index.publish(pkg, "1.0")
    for version in ("1", "2", "3"):
        index.publish(f"{pkg}b", version)
    matrix = f"python: 3.11\npip: {pkg}\nrun: 'true'\naxes: {{b: {{pip: {pkg}b, values: [1, 2, 3]}}}}"
    index_user.run(matrix, "--only", "b=1")
    index.requests.clear()
    assert set(index_user.run(matrix).outcomes.values()) == {"pass"}
    assert wheel(pkg, "1.0")[0] not in " ".join(index.downloads())


@pytest.mark.parametrize("anywhere", ["local", pytest.param("docker", marks=pytest.mark.slow)], indirect=True)
def test_an_outage_is_unavailable_and_is_not_remembered(index_user, index, pkg):
    index.publish(pkg, "1.0")
    matrix = f"python: 3.11\npip: {pkg}\nrun: 'true'"
    for index.status in (401, 403, 429, 500, 503):
        done = index_user.run(matrix)
        assert (done.cell["outcome"], done.code) == ("unavailable", 3), index.status
        assert str(index.status) in done.cell["summary"]
        assert index.address not in done.out + index_user.log(done.cell)
    refused = index_user.run(matrix, PIP_INDEX_URL=f"http://127.0.0.1:{unused_port()}/simple")
    assert refused.cell["outcome"] == "unavailable"
    index.status = None
    assert index_user.run(matrix).cell["outcome"] == "pass"


def test_an_extra_index_that_refuses_is_not_passed_over(user, index):
    index.status = 401
    done = user.run(f"python: 3.11\npip: six\npip_index: {index.url}\nrun: 'true'")
    assert done.cell["outcome"] == "unavailable"


def test_logins_reach_the_build_and_nothing_that_is_kept(index_user, index, pkg, request):
    secret = f"s3cret{uuid.uuid4().hex}"
    index.login = f"me:{secret}"
    index.publish(pkg, "1.0")
    index.publish(f"{pkg}b", "1.0")
    matrix = f"""
        python: 3.11
        pip: {pkg}
        setup: pip install {pkg}b
        run: |
          env; python -c 'import {pkg}, {pkg}b'
          ! grep -rqE 's3cret[0-9a-f]{{32}}' "$CONDA_PREFIX"/lib/python3.11/site-packages
        axes: {{a: {{values: {{works: , leaks: {{setup: 'echo "$PIP_INDEX_URL"; false'}}}}}}}}
    """
    done = index_user.run(matrix, PIP_INDEX_URL=f"http://me:{secret}@{index.address}/simple")
    assert done.outcomes == {"a=works": "pass", "a=leaks": "uninstallable"}
    assert "<pip index>" in index_user.log(done.cells["a=leaks"])
    kept = [path.read_bytes() for path in (index_user.folder / "reports").rglob("*") if path.is_file()]
    assert not any(secret.encode() in text for text in (*kept, done.err.encode()))
    if index_user.engine == "docker":
        api = request.getfixturevalue("docker_client").api
        images = [image["Id"] for image in api.images("localhost/envdoctor/layer")]
        newest = [image for image in images[:12] if secret not in str((api.inspect_image(image), api.history(image)))]
        assert newest == images[:12]
        search = ["grep", "-rlF", secret, "/opt", "/etc", "/root", "/tmp", "/var", "/.envdoctor", "/.envdoctor-cache"]
        inside = index_user(
            "matrix",
            "shell",
            "m.yaml",
            "a=works",
            "--",
            *search,
            PIP_INDEX_URL=f"http://me:{secret}@{index.address}/simple",
        )
        assert (inside.out, inside.built) == ("", False)


def test_logins_from_pip_conf_and_netrc(user, index, pkg):
    index.login = "me:p@ss word"
    index.publish(pkg, "1.0")
    conf = user.write("pip.conf", f"[global]\nindex-url = {index.url}\n")
    netrc = user.write("netrc", 'machine 127.0.0.1 login me password "p@ss word"\n')
    done = user.run(f"python: 3.11\npip: {pkg}\nrun: 'true'", PIP_CONFIG_FILE=conf, NETRC=netrc)
    assert done.cell["outcome"] == "pass"


def test_as_of_and_discover(user, index, pkg):
    user.env = {"PIP_INDEX_URL": index.url}
    index.publish(pkg, "1.0", uploaded="2023-09-29T10:00:00Z")
    index.publish(pkg, "1.1", uploaded="2023-09-30T23:30:00Z")
    index.publish(pkg, "1.2", yanked=True)
    index.publish(pkg, "2.0.dev1")
    done = user.run(
        f"python: 3.11\npip: {pkg}\nrun: 'true'\naxes: {{as_of: [2023-09-28, 2023-09-29, 2023-09-30]}}",
        TZ="Asia/Tokyo",
    )
    assert [cell["lock"]["pip"].get(pkg) for cell in done.cells.values()] == [None, "1.0", "1.1"]

    def discovered(options, *flags):
        user.write("d.yaml", f"run: 'true'\naxes: {{v: {{pip: {pkg}, discover: {options}}}}}")
        listed = user("matrix", "expand", "d.yaml", "--json", *flags)
        return [cell["values"]["v"] for cell in listed.json["cells"]], listed.err

    assert discovered("{}")[0] == ["1.0", "1.1"]
    assert discovered("{yanked: true, prereleases: true, last: 3}")[0] == ["1.1", "1.2", "2.0.dev1"]
    assert discovered("{each: major}")[0] == ["1.1"]
    index.status = 503
    versions, warning = discovered("{range: '<1.1'}", "--refresh")
    assert versions == ["1.0"]
    assert "last list" in warning


BACKEND = """
import os, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    {body}
    name = "{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, name), "w") as archive:
        archive.writestr("{name}.py", "value = %r" % value)
        archive.writestr("{name}-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: {name}\\nVersion: 1.0\\n")
        archive.writestr("{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        archive.writestr("{name}-1.0.dist-info/RECORD", "")
    return name
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def publish_source(index, name, body):
    files = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND.format(name=name, body=body)}
    index.add(name, f"{name}-1.0.tar.gz", tar_of({f"{name}-1.0/{path}": text for path, text in files.items()}, "w:gz"))


@pytest.mark.parametrize("anywhere", ["local", pytest.param("docker", marks=pytest.mark.slow)], indirect=True)
def test_a_source_package_is_built_against_each_cells_own_packages(index_user, index, pkg):
    for version in ("1", "2"):
        index.publish("abi", version)
    publish_source(index, pkg, "import abi; value = abi.version")
    done = index_user.run(f"""
        python: 3.11
        pip: {pkg}
        run: python -c 'import abi, {pkg}; assert {pkg}.value == abi.version'
        axes:
          abi: {{pip: abi, values: [1, 2]}}
          how: {{values: {{inside: {{pip_isolation: false}}, isolated: , wheels: {{pip_wheels_only: true}}}}}}
    """)
    assert [cell["outcome"] for cell in done.cells.values()] == ["pass", "uninstallable", "uninstallable"] * 2
    assert done.cells["abi=2,how=inside"]["lock"]["built_from_source"] == [pkg]
    assert "No module named 'abi'" in done.cells["abi=1,how=isolated"]["summary"]


def test_images_share_the_dependencies_that_they_have_in_common(docker_user, index, pkg):
    index.publish(f"{pkg}oil", "1")
    for version in ("1", "2"):
        index.publish(pkg, version, f"import {pkg}oil, {pkg}gas", requires=[f"{pkg}oil"])
    index.publish(f"{pkg}gas", "1")
    matrix = f"python: 3.11\npip: {pkg}gas\nrun: python -c 'import {pkg}'\naxes: {{v: {{pip: {pkg}, values: [1, 2]}}}}"
    done = docker_user.run(matrix, PIP_INDEX_URL=index.url)
    assert list(done.outcomes.values()) == ["pass", "pass"]
    layers = ("pip dependencies", "shared pip packages", "pip packages")
    assert [done.err.count(f"building {title}") for title in layers] == [1, 1, 2]


def test_one_toolchains_build_is_not_reused_by_another(user, index, pkg):
    publish_source(index, pkg, "value = os.path.exists(os.environ['CONDA_PREFIX'] + '/bin/make')")
    done = user.run(
        f"python: 3.11\npip: {pkg}\nrun: python -c 'import {pkg}; assert {pkg}.value'\n"
        "axes: {make: {conda: make, values: [none, latest]}}",
        PIP_INDEX_URL=index.url,
    )
    assert done.outcomes == {"make=none": "fail", "make=latest": "pass"}


@pytest.mark.parametrize("anywhere", ["local", pytest.param("docker", marks=pytest.mark.slow)], indirect=True)
def test_a_local_project_is_rebuilt_when_it_changes(index_user, index, pkg):
    index_user.write("my project/pyproject.toml", PYPROJECT + f'[project]\nname = "{pkg}"\nversion = "1.0"\n')
    index.publish("shade", "1.0")
    index_user.write("needs.txt", "shade==1.0  # pinned\n")
    matrix = (
        f"python: 3.11\npip: [./my project, -r needs.txt]\nrun: python -c 'import shade, {pkg}; assert {pkg}.value'"
    )
    for body, outcome in (("value = 0", "fail"), ("value = 1", "pass"), ("exit('x.c:1:1: error: no')", "build-failed")):
        index_user.write("my project/backend.py", BACKEND.format(name=pkg, body=body))
        done = index_user.run(matrix)
        assert (done.cell["outcome"], done.built) == (outcome, True), index_user.log(done.cell)
    assert "error: no" in done.cell["summary"]
    assert not index_user.run(matrix).built


@pytest.mark.slow
def test_a_setup_that_replaces_the_labelled_package_is_an_error(user, index, pkg):
    for version in ("1", "2"):
        index.publish(pkg, version)
    matrix = f"python: 3.11\nsetup: pip install {pkg}==2\nrun: 'true'\naxes: {{v: {{pip: {pkg}, values: 1}}}}"
    done = user.run(matrix, PIP_INDEX_URL=index.url)
    assert done.cell["outcome"] == "error"


@pytest.mark.parametrize("anywhere", ["local", pytest.param("docker", marks=pytest.mark.slow)], indirect=True)
def test_replay_uses_the_lock_and_needs_no_matrix(index_user, index, pkg):
    index.publish(pkg, "1.0", "raise RuntimeError('old bug')")
    index_user.write("repro.py", f"import {pkg}")
    index_user.run(f"python: 3.11\npip: {pkg}\nfiles: repro.py\nrun: python repro.py\naxes: {{a: [x]}}")
    for name in ("m.yaml", "repro.py"):
        (index_user.folder / name).unlink()
    index.publish(pkg, "2.0")
    replay = ("matrix", "replay", "reports/m/results.json", "a=x", "--engine", index_user.engine, "--json", "--refresh")
    done = index_user(*replay)
    assert (done.code, done.json["not_restored"], done.json["cell"]["lock"]["pip"]) == (0, [], {pkg: "1.0"})

    del index.projects[pkg][0]
    done = index_user(*replay)
    assert (done.code, done.json["not_restored"]) == (1, [f"pip {pkg}: was 1.0, is 2.0"])


def test_shell_has_the_cells_files_and_variables(anywhere):
    anywhere.write("a b.txt", "content\n")
    anywhere.write("m.yaml", "python: 3.11\nfiles: a b.txt\nrun: 'true'\naxes: {v: {env: V, values: [one, two]}}")
    shell = ("matrix", "shell", "m.yaml", "v=two", "--engine", anywhere.engine)
    done = anywhere(*shell, "--", "bash", "-c", 'cat "a b.txt"; echo $V; python -V; exit 7')
    assert (done.code, done.out[:23]) == (7, "content\ntwo\nPython 3.11")
    assert anywhere(*shell, stdin="echo $V\n").out == "two\n"


def test_an_index_that_is_a_folder_keeps_its_files_beside_it(anywhere, pkg):
    name, content = wheel(pkg, "1.0")
    anywhere.write(f"mirror/simple/{pkg}/index.html", f'<a href="../../files/ab/{name}">{name}</a>')
    anywhere.write(f"mirror/files/ab/{name}", "").write_bytes(content)
    simple = (anywhere.folder / "mirror/simple").as_uri()
    done = anywhere.run(f"python: 3.11\npip: {pkg}\nrun: python -c 'import {pkg}'", PIP_INDEX_URL=simple)
    assert (done.cell["outcome"], done.cell["lock"]["pip"]) == ("pass", {pkg: "1.0"})
