"""pip environments on both engines, against an index on loopback."""

import uuid

from tests.support.index import tar_of, wheel


def test_locks_follow_the_index_and_nothing_else_rebuilds(user_of, index, lamp):
    index.publish(lamp, "1.0")
    index.publish(lamp, "0.5", yanked=True)
    index.publish("shade", "1.0", requires=[f"{lamp}>=1"])
    matrix = f"""
        python: 3.11
        run: python -c 'import {lamp}; assert {lamp}.version != "2.0"'
        axes:
          lamp: {{pip: {lamp}, values: [0.5, 1.0, latest, 9]}}
          shade: {{pip: shade, values: [none, 1.0]}}
    """
    first = user_of.run(matrix)
    broken = {name: outcome for name, outcome in first.outcomes.items() if outcome != "pass"}
    assert broken == dict.fromkeys(["lamp=0.5,shade=1.0", "lamp=9,shade=none", "lamp=9,shade=1.0"], "uninstallable")
    assert f"on {lamp}>=1" in first.cells["lamp=0.5,shade=1.0"]["summary"]
    lock = first.cells["lamp=latest,shade=1.0"]["lock"]
    assert lock["pip"] == {lamp: "1.0", "shade": "1.0"}
    assert lock["conda"]["python"].startswith("3.11.")

    index.publish(lamp, "2.0")
    index.requests.clear()
    again = user_of.run(matrix)
    assert (again.outcomes, again.built, index.requests) == (first.outcomes, False, [])

    assert not user_of.run(matrix, "--refresh", "--only", "lamp=1.0").built
    fresh = user_of.run(matrix, "--refresh", "--only", "lamp=latest", "--only", "shade=none")
    assert fresh.built
    assert fresh.cells["lamp=latest,shade=none"]["lock"]["pip"] == {lamp: "2.0"}
    assert fresh.outcomes["lamp=latest,shade=none"] == "fail"


def test_a_package_is_downloaded_once(user_of, index, lamp):
    index.publish(lamp, "1.0")
    for version in ("1", "2", "3"):
        index.publish(f"{lamp}b", version)
    matrix = f"python: 3.11\npip: {lamp}\nrun: 'true'\naxes: {{b: {{pip: {lamp}b, values: [1, 2, 3]}}}}"
    user_of.run(matrix, "--only", "b=1")
    index.requests.clear()
    assert set(user_of.run(matrix).outcomes.values()) == {"pass"}
    assert wheel(lamp, "1.0")[0] not in " ".join(index.downloads())


def test_an_outage_is_unavailable_and_is_not_remembered(user_of, index, lamp):
    index.publish(lamp, "1.0")
    matrix = f"python: 3.11\npip: {lamp}\nrun: 'true'"
    for index.status in (401, 403, 429, 500, 503):
        done = user_of.run(matrix)
        assert (done.cell["outcome"], done.code) == ("unavailable", 3), index.status
        assert str(index.status) in done.cell["summary"]
        assert index.address not in done.out + user_of.log(done.cell)
    refused = user_of.run(matrix, PIP_INDEX_URL="http://127.0.0.1:9/simple")
    assert refused.cell["outcome"] == "unavailable"
    index.status = None
    assert user_of.run(matrix).cell["outcome"] == "pass"


def test_an_extra_index_that_refuses_is_not_passed_over(user, index):
    index.status = 401
    done = user.run(f"python: 3.11\npip: six\npip_index: {index.url}\nrun: 'true'")
    assert done.cell["outcome"] == "unavailable"


def test_logins_reach_the_build_and_nothing_that_is_kept(user_of, index, lamp, request):
    secret = f"s3cret{uuid.uuid4().hex}"
    index.login = f"me:{secret}"
    index.publish(lamp, "1.0")
    index.publish(f"{lamp}b", "1.0")
    matrix = f"""
        python: 3.11
        pip: {lamp}
        setup: pip install {lamp}b
        run: |
          env; python -c 'import {lamp}, {lamp}b'
          ! grep -rqE 's3cret[0-9a-f]{{32}}' "$CONDA_PREFIX"/lib/python3.11/site-packages
        axes: {{a: {{values: {{works: , leaks: {{setup: 'echo "$PIP_INDEX_URL"; false'}}}}}}}}
    """
    done = user_of.run(matrix, PIP_INDEX_URL=f"http://me:{secret}@{index.address}/simple")
    assert done.outcomes == {"a=works": "pass", "a=leaks": "uninstallable"}
    assert "<pip index>" in user_of.log(done.cells["a=leaks"])
    kept = [path.read_bytes() for path in (user_of.folder / "reports").rglob("*") if path.is_file()]
    assert not any(secret.encode() in text for text in (*kept, done.err.encode()))
    if user_of.engine == "docker":
        api = request.getfixturevalue("docker_client").api
        images = [image["Id"] for image in api.images("localhost/envdoctor/layer")]
        newest = [image for image in images[:12] if secret not in str((api.inspect_image(image), api.history(image)))]
        assert newest == images[:12]
        search = ["grep", "-rlF", secret, "/opt", "/etc", "/root", "/tmp", "/var", "/.envdoctor", "/.envdoctor-cache"]
        inside = user_of(
            "matrix",
            "shell",
            "m.yaml",
            "a=works",
            "--",
            *search,
            PIP_INDEX_URL=f"http://me:{secret}@{index.address}/simple",
        )
        assert (inside.out, inside.built) == ("", False)


def test_logins_from_pip_conf_and_netrc(user, index, lamp):
    index.login = "me:p@ss word"
    index.publish(lamp, "1.0")
    conf = user.write("pip.conf", f"[global]\nindex-url = {index.url}\n")
    netrc = user.write("netrc", 'machine 127.0.0.1 login me password "p@ss word"\n')
    done = user.run(f"python: 3.11\npip: {lamp}\nrun: 'true'", PIP_CONFIG_FILE=conf, NETRC=netrc)
    assert done.cell["outcome"] == "pass"


def test_as_of_and_discover(user, index, lamp):
    user.env = {"PIP_INDEX_URL": index.url}
    index.publish(lamp, "1.0", uploaded="2023-09-29T10:00:00Z")
    index.publish(lamp, "1.1", uploaded="2023-09-30T23:30:00Z")
    index.publish(lamp, "1.2", yanked=True)
    index.publish(lamp, "2.0.dev1")
    done = user.run(
        f"python: 3.11\npip: {lamp}\nrun: 'true'\naxes: {{as_of: [2023-09-28, 2023-09-29, 2023-09-30]}}",
        TZ="Asia/Tokyo",
    )
    assert [cell["lock"]["pip"].get(lamp) for cell in done.cells.values()] == [None, "1.0", "1.1"]

    def discovered(options, *flags):
        user.write("d.yaml", f"run: 'true'\naxes: {{v: {{pip: {lamp}, discover: {options}}}}}")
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


def test_a_source_package_is_built_against_each_cells_own_packages(user_of, index, lamp):
    for version in ("1", "2"):
        index.publish("abi", version)
    publish_source(index, lamp, "import abi; value = abi.version")
    done = user_of.run(f"""
        python: 3.11
        pip: {lamp}
        run: python -c 'import abi, {lamp}; assert {lamp}.value == abi.version'
        axes:
          abi: {{pip: abi, values: [1, 2]}}
          how: {{values: {{inside: {{pip_isolation: false}}, isolated: , wheels: {{pip_wheels_only: true}}}}}}
    """)
    assert [cell["outcome"] for cell in done.cells.values()] == ["pass", "uninstallable", "uninstallable"] * 2
    assert done.cells["abi=2,how=inside"]["lock"]["built_from_source"] == [lamp]
    assert "No module named 'abi'" in done.cells["abi=1,how=isolated"]["summary"]


def test_images_share_the_dependencies_that_they_have_in_common(docker_user, index, lamp):
    index.publish(f"{lamp}oil", "1")
    for version in ("1", "2"):
        index.publish(lamp, version, f"import {lamp}oil", requires=[f"{lamp}oil"])
    matrix = f"python: 3.11\nrun: python -c 'import {lamp}'\naxes: {{v: {{pip: {lamp}, values: [1, 2]}}}}"
    done = docker_user.run(matrix, PIP_INDEX_URL=index.url)
    assert list(done.outcomes.values()) == ["pass", "pass"]
    assert (done.err.count("building pip dependencies"), done.err.count("building pip packages")) == (1, 2)


def test_one_toolchains_build_is_not_reused_by_another(user, index, lamp):
    publish_source(index, lamp, "value = os.path.exists(os.environ['CONDA_PREFIX'] + '/bin/make')")
    done = user.run(
        f"python: 3.11\npip: {lamp}\nrun: python -c 'import {lamp}; assert {lamp}.value'\n"
        "axes: {make: {conda: make, values: [none, latest]}}",
        PIP_INDEX_URL=index.url,
    )
    assert done.outcomes == {"make=none": "fail", "make=latest": "pass"}


def test_a_local_project_is_rebuilt_when_it_changes(user_of, index, lamp):
    user_of.write("my project/pyproject.toml", PYPROJECT + f'[project]\nname = "{lamp}"\nversion = "1.0"\n')
    index.publish("shade", "1.0")
    user_of.write("needs.txt", "shade==1.0  # pinned\n")
    matrix = (
        f"python: 3.11\npip: [./my project, -r needs.txt]\nrun: python -c 'import shade, {lamp}; assert {lamp}.value'"
    )
    for body, outcome in (("value = 0", "fail"), ("value = 1", "pass"), ("exit('x.c:1:1: error: no')", "build-failed")):
        user_of.write("my project/backend.py", BACKEND.format(name=lamp, body=body))
        done = user_of.run(matrix)
        assert (done.cell["outcome"], done.built) == (outcome, True), user_of.log(done.cell)
    assert "error: no" in done.cell["summary"]
    assert not user_of.run(matrix).built


def test_a_setup_that_replaces_the_labelled_package_is_an_error(user, index, lamp):
    for version in ("1", "2"):
        index.publish(lamp, version)
    matrix = f"python: 3.11\nsetup: pip install {lamp}==2\nrun: 'true'\naxes: {{v: {{pip: {lamp}, values: 1}}}}"
    done = user.run(matrix, PIP_INDEX_URL=index.url)
    assert done.cell["outcome"] == "error"


def test_replay_uses_the_lock_and_needs_no_matrix(user_of, index, lamp):
    index.publish(lamp, "1.0", "raise RuntimeError('old bug')")
    user_of.write("repro.py", f"import {lamp}")
    user_of.run(f"python: 3.11\npip: {lamp}\nfiles: repro.py\nrun: python repro.py\naxes: {{a: [x]}}")
    for name in ("m.yaml", "repro.py"):
        (user_of.folder / name).unlink()
    index.publish(lamp, "2.0")
    replay = ("matrix", "replay", "reports/m/results.json", "a=x", "--engine", user_of.engine, "--json", "--refresh")
    done = user_of(*replay)
    assert (done.code, done.json["not_restored"], done.json["cell"]["lock"]["pip"]) == (0, [], {lamp: "1.0"})

    del index.projects[lamp][0]
    done = user_of(*replay)
    assert (done.code, done.json["not_restored"]) == (1, [f"pip {lamp}: was 1.0, is 2.0"])


def test_shell_has_the_cells_files_and_variables(anywhere):
    anywhere.write("a b.txt", "content\n")
    anywhere.write("m.yaml", "python: 3.11\nfiles: a b.txt\nrun: 'true'\naxes: {v: {env: V, values: [one, two]}}")
    shell = ("matrix", "shell", "m.yaml", "v=two", "--engine", anywhere.engine)
    done = anywhere(*shell, "--", "bash", "-c", 'cat "a b.txt"; echo $V; python -V; exit 7')
    assert (done.code, done.out[:23]) == (7, "content\ntwo\nPython 3.11")
    assert anywhere(*shell, stdin="echo $V\n").out == "two\n"


def test_an_index_that_is_a_folder_keeps_its_files_beside_it(anywhere, lamp):
    name, content = wheel(lamp, "1.0")
    anywhere.write(f"mirror/simple/{lamp}/index.html", f'<a href="../../files/ab/{name}">{name}</a>')
    anywhere.write(f"mirror/files/ab/{name}", "").write_bytes(content)
    simple = (anywhere.folder / "mirror/simple").as_uri()
    done = anywhere.run(f"python: 3.11\npip: {lamp}\nrun: python -c 'import {lamp}'", PIP_INDEX_URL=simple)
    assert (done.cell["outcome"], done.cell["lock"]["pip"]) == ("pass", {lamp: "1.0"})
