"""What only a container engine does."""

import hashlib
import io
import subprocess
import tarfile
import uuid

import pytest

from envdoctor.engines.choose import connect_to_docker


def test_tesseract_crashes_behind_make(docker_user):
    only = ("--only", "tesseract=4.1.1,5.3.0", "--only", "model=system,none,tessdata")
    command = ("matrix", "run", "tesseract.yaml", "--json", "--repeat", 1, *only)
    done = docker_user(*command, ENVDOCTOR_DOWNLOADS=None)
    outcomes = {name: outcome for name, outcome in done.outcomes.items() if not name.endswith("tessdata")}
    assert outcomes == {
        "tesseract=4.1.1,model=system": "crash",
        "tesseract=4.1.1,model=none": "pass",
        "tesseract=5.3.0,model=system": "fail",
        "tesseract=5.3.0,model=none": "pass",
    }
    crash = done.cells["tesseract=4.1.1,model=system"]
    assert crash["summary"] == "lstmtraining died of SIGSEGV in tesseract::NetworkIO::Transpose"
    assert crash["attempts"][0]["exit"] == 2
    assert crash["lock"]["apt"]["tesseract-ocr"].startswith("4.1.1")
    assert crash["lock"]["base"].startswith("sha256:")
    assert (done.code, "shipped matrix" in done.err) == (0, True)
    assert "Transpose" in (docker_user.folder / "reports/tesseract/index.html").read_text()
    assert not docker_user(*command).built


def test_layers_are_built_once_and_shared(docker_user):
    done = docker_user.run(f"""
        setup: echo {uuid.uuid4()} $RANDOM$RANDOM > shared
        run: cat $ENVDOCTOR_SOURCES/shared; test $(cat $ENVDOCTOR_SOURCES/own) = {{{{ a }}}}
        axes:
          a: {{values: {{x: {{setup: echo x > own}}, y: {{setup: echo y > own}}}}}}
          b: [1, 2]
    """)
    assert set(done.outcomes.values()) == {"pass"}
    assert len({docker_user.log(cell) for cell in done.cells.values()}) == 1
    assert (done.err.count("building setup 1"), done.err.count("building setup 2")) == (1, 2)


FRAGMENT = """
    sources: {"data $x/a b.txt": note.txt, plain.txt: note.txt}
    dockerfile: |
      ARG WORD=hello
      {% for name in ["one", "two"] %}
      RUN echo "$WORD {{ name }}" \\
          >> /said
      {% endfor %}
      COPY plain.txt /copied
      ENV GREETING="a b"
      USER nobody
    run: |
      test "$(cat /said /copied)" = "$(printf 'hello one\\nhello two\\nnote')"
      test "$GREETING $(id -un)" = "a b nobody"
      getent hosts localhost
      cat "$ENVDOCTOR_SOURCES"/'data $x/a b.txt'
"""


def test_a_dockerfile_fragment_means_what_it_means_to_docker(docker_user):
    docker_user.write("note.txt", "note\n")
    done = docker_user.run(FRAGMENT)
    assert done.cell["outcome"] == "pass", docker_user.log(done.cell)


@pytest.mark.parametrize(
    "python", [None, pytest.param("3.11", marks=pytest.mark.slow), pytest.param("system", marks=pytest.mark.slow)]
)
def test_exported_contexts_build_with_plain_docker(docker_user, docker_client, python):
    base = docker_user.run("run: 'true'").cell["lock"]["base"]
    docker_user.write("note.txt", "note\n")
    docker_user.write(
        "m.yaml",
        f"""
        base: "{base}"
        {f"python: {python}" if python else ""}
        {"pip: six==1.16.0" if python else ""}
        sources: note.txt
        dockerfile: COPY note.txt /copied
        setup: |
          cat note.txt /copied > /note
          # FROM is only text here
          echo "it's \\"so\\"" >> /note
        run: 'true'
        """,
    )
    [cell] = docker_user("matrix", "expand", "m.yaml", "--json", "--dockerfiles", "out").json["cells"]
    context = str(docker_user.folder / "out" / cell["environment"])
    network = connect_to_docker().build_network
    image, _ = docker_client.images.build(path=context, network_mode=network, rm=True, forcerm=True)
    try:
        script = "cat /note; python -c 'import six; print(six.__version__)'" if python else "cat /note"
        shown = docker_client.containers.run(image.id, ["sh", "-c", script], remove=True, network_mode="none")
        assert shown == b'note\nnote\nit\'s "so"\n' + (b"1.16.0\n" if python else b"")
    finally:
        docker_client.images.remove(image.id)


def test_apt_refusals_and_bases_that_cannot_be_had(docker_user, docker_client):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo(uuid.uuid4().hex))
    docker_client.api.import_image_from_data(buffer.getvalue(), "envdoctor-tests-empty", "1")
    try:
        done = docker_user.run("""
            run: 'true'
            axes:
              a:
                values:
                  package: {apt: no-such-package-here}
                  version: {apt: make=0.1}
                  absent: {base: "ubuntu:1.04"}
                  bashless: {base: "envdoctor-tests-empty:1"}
                  fine:
        """)
    finally:
        docker_client.images.remove("envdoctor-tests-empty:1")
    assert list(done.outcomes.values()) == ["uninstallable", "uninstallable", "unavailable", "error", "pass"]
    assert "no-such-package-here" in done.cells["a=package"]["summary"]
    assert "envdoctor-tests-empty:1 has no bash" in done.cells["a=bashless"]["summary"]


def test_a_pull_that_fails_is_unavailable(docker_user, index):
    index.status = 503
    done = docker_user.run(f"base: {index.address}/some/image:1\nrun: 'true'", ENVDOCTOR_NO_DOWNLOAD=None)
    assert done.cell["outcome"] == "unavailable"
    assert "cannot be pulled" in done.cell["summary"]


def test_with_no_engine_the_message_says_how_to_get_one(user):
    user.write("m.yaml", "run: 'true'")
    done = user("matrix", "run", "m.yaml", "--engine", "docker", DOCKER_HOST=f"unix://{user.folder}/none")
    assert (done.code, "scripts/start-engine" in done.err) == (3, True)
    done = user("matrix", "run", "m.yaml", DOCKER_HOST=f"unix://{user.folder}/none")
    assert (done.code, "Using the local engine" in done.err) == (0, True)


@pytest.mark.parametrize("served_by", ["url", "folder"])
def test_url_files_are_checked_and_cached(user, index, served_by):
    content = uuid.uuid4().bytes
    sha256 = hashlib.sha256(content).hexdigest()
    matrix = f"files: {{in/x: {{url: 'http://{index.address}/files/x', sha256: {sha256}}}}}\nrun: test -s in/x"
    assert (user.run(matrix).cell["outcome"], index.requests) == ("unavailable", [])
    if served_by == "url":
        index.files["x"] = content
        assert user.run(matrix, ENVDOCTOR_NO_DOWNLOAD=None).cell["outcome"] == "pass"
    else:
        (user.folder / sha256).write_bytes(content)
        assert user.run(matrix, ENVDOCTOR_DOWNLOADS=user.folder).cell["outcome"] == "pass"
    index.requests.clear()
    again = user.run(matrix)
    assert (again.code, again.cell["lapse"], index.requests) == (0, None, [])


def test_git_sources_follow_their_ref(anywhere):
    def git(*words):
        identity = ["-c", "user.name=tests", "-c", "user.email=tests@example.org"]
        return subprocess.check_output(["git", *identity, *words], cwd=anywhere.folder / "repo", text=True).strip()

    anywhere.write("repo/word", word := uuid.uuid4().hex)
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "One")
    git("tag", "-am", "One", "v1")
    done = anywhere.run("""
        sources: {code: {git: ./repo, ref: "{{ ref }}"}}
        setup: cp code/word built
        run: cat $ENVDOCTOR_SOURCES/built
        axes: {ref: [v1, v2]}
    """)
    assert done.outcomes == {"ref=v1": "pass", "ref=v2": "uninstallable"}
    assert anywhere.log(done.cells["ref=v1"]) == word
    assert done.cells["ref=v1"]["lock"]["commits"] == {"code": git("rev-parse", "HEAD")}
