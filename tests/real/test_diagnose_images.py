"""`diagnose` with real Debian and PyPI packages in images."""

import ctypes.util
import json
import shutil
import subprocess
from contextlib import closing

import pytest
from uv import find_uv_bin

from envdoctor.doctor.sides.uv import run_uv_pip
from envdoctor.settings import Settings, shipped
from tests.doctor.images.pairs import Images, list_changes
from tests.doctor.pair import PLACES
from tests.e2e.test_diagnose import make_venv

pytestmark = pytest.mark.slow

APT = "RUN apt-get update && apt-get install -y --no-install-recommends"
BULLSEYE = "debian:bullseye-slim"


@pytest.fixture
def images(docker_user, docker_client):
    with closing(Images(docker_client, docker_user)) as built:
        yield built


def add_pip_packages(user, name, python, *pins):
    """Install packages in the build context, and return the instruction that copies them into an image."""
    arguments = ["install", "-r", "-", "--no-deps", "--link-mode=copy", "--target", str(user.folder / name)]
    run_uv_pip(arguments, list(pins), python, Settings.from_environment())
    return f"COPY {name} /usr/local/lib/python{python}/dist-packages"


def test_the_model_that_crashes_tesseract(images, docker_user):
    shutil.copy(shipped("matrices") / "tesseract/Makefile", docker_user.folder)
    docker_user.write("make-models/Makefile", (docker_user.folder / "Makefile").read_text())
    model = "/usr/local/share/start.traineddata"
    system = "/usr/share/tesseract-ocr/4.00/tessdata/eng.traineddata"
    base = images.build(
        f"{APT} tesseract-ocr fonts-dejavu-core make\nENV OMP_THREAD_LIMIT=1 START_MODEL={model}", BULLSEYE
    )
    # Debian's model has integer weights. One that is trained from scratch has floating-point weights.
    train = "make from-scratch && lstmtraining --stop_training --continue_from checkpoint_checkpoint"
    train += f" --traineddata {system}"
    good = images.build(f"COPY make-models /m\nRUN cd /m && {train} --model_output {model} && rm -r /m\n{APT} bc", base)
    bad = images.build(f"RUN cp {system} {model}\n{APT} jq\nENV MALLOC_ARENA_MAX=2", base)
    answer = images.diagnose(good, bad, "make", "training")
    assert list_changes(answer) == [[("file", model)]]
    assert "NetworkIO::Transpose" in answer["causes"][0]["summary"]


@pytest.mark.skipif(not shutil.which("lstmtraining"), reason="this machine has no tesseract")
@pytest.mark.parametrize("place", PLACES)
def test_fine_tuning_works_in_an_image_and_fails_here_because_of_the_model(images, docker_user, place):
    shutil.copy(shipped("matrices") / "tesseract/Makefile", docker_user.folder)
    model = "/usr/share/tesseract-ocr/5/tessdata/eng.traineddata"
    train = "make from-scratch && lstmtraining --stop_training --continue_from checkpoint_checkpoint"
    train += f" --traineddata {model} --model_output new && mv new {model}"
    good = images.build(f"{APT} tesseract-ocr fonts-dejavu-core make jq\nCOPY Makefile /m/\nRUN cd /m && {train}")
    # A model that is trained from scratch reads no text, so the lines are made with Debian's.
    subprocess.run(["make", "lines.txt"], cwd=docker_user.folder, check=True, timeout=200)
    words = ("diagnose", "--good", good, "--bad", "here", "--json", "--", "make", "training", f"START_MODEL={model}")
    out, err = docker_user.start(*words, through=PLACES[place], OMP_THREAD_LIMIT=1).communicate(timeout=900)
    assert list_changes(json.loads(out)) == [[("file", model)]], err
    # Without overlays, the host's model can only be tried in the image.
    [cause] = json.loads(out)["causes"]
    assert (cause["breaks_good"], cause["fixes_bad"]) == (True, None if place == "no namespaces" else True)


@pytest.mark.skipif(bool(ctypes.util.find_library("zbar")), reason="this machine has libzbar")
@pytest.mark.parametrize("place", PLACES)
def test_a_library_that_only_the_image_has(images, docker_user, place):
    good = images.build(f"{APT} python3 libzbar0\n{add_pip_packages(docker_user, 'site', '3.11', 'pyzbar==0.1.9')}")
    command = "python3 -c 'from pyzbar import pyzbar; pyzbar.decode((bytes(64), 8, 8))'"
    words = ("diagnose", "--good", good, "--bad", "here", "--json", "--", command)
    process = docker_user.start(*words, through=PLACES[place], PYTHONPATH=docker_user.folder / "site")
    out, err = process.communicate(timeout=900)
    assert list_changes(json.loads(out)) == [[("library", "libzbar.so.0")]], err
    [cause] = json.loads(out)["causes"]
    assert (json.loads(out)["fix"], cause["fix"], cause["fixes_bad"]) == (None, "sudo apt-get install libzbar0", True)


@pytest.mark.skipif(bool(shutil.which("gawk")), reason="this machine has gawk")
@pytest.mark.parametrize("base", ["debian:bookworm-slim", BULLSEYE])
def test_an_awk_that_is_gawk_only_in_the_image(images, base):
    good = images.build(f"{APT} gawk", base)
    answer = images.diagnose(good, "here", """echo ab | awk '{print gensub(/a/, "b", 1)}' | sort""")
    assert list_changes(answer) == [[("program", "awk")]]
    assert answer["causes"][0]["fix"] == "sudo apt-get install gawk"


def test_an_images_packages_against_a_venv_and_a_listing(images, docker_user):
    pins = ["flask==2.2.2", "jinja2==3.1.2", "itsdangerous==2.1.2", "markupsafe==2.1.5", "click==8.1.3"]
    old = add_pip_packages(docker_user, "old", "3.11", *pins, "werkzeug==2.3.4")
    image = images.build(f"{APT} python3\n{old}")
    venv = make_venv(docker_user, None)
    subprocess.run([find_uv_bin(), "pip", "install", "-q", "--python", venv, *pins, "werkzeug==3.0.3"], check=True)
    docker_user.write("bad.txt", "\n".join([*pins, "werkzeug==3.0.3"]))
    for bad in (".venv", "bad.txt"):
        [cause] = images.diagnose(image, bad, "python3", "-c", "import flask")["causes"]
        assert [(change["name"], change["first_bad"]) for change in cause["changes"]] == [("werkzeug", "3.0.0")]


def test_an_absent_apt_package_and_a_deleted_library(images):
    good = images.build(f"{APT} jq bc")
    without_package = images.build("RUN apt-get purge -y --auto-remove jq\nENV EDITOR=nano", good)
    answer = images.diagnose(good, without_package, "jq", "-n", "1")
    assert list_changes(answer) == [[("apt", "jq")]]
    without_library = images.build("RUN rm /usr/lib/*/libonig.so.5.* && apt-get purge -y bc", good)
    [[(kind, path)]] = list_changes(images.diagnose(good, without_library, "jq", "-n", "1"))
    assert (kind, "libonig.so.5." in path) == ("file", True)


def test_one_apt_package_between_two_debian_releases(images):
    # From version 3.8 on, grep warns about a stray backslash; Debian 12 warns only if this variable is set.
    settings = "ENV DEB_GREP_ENABLE_STRAY_BACKSLASH_WARN=1"
    good, bad = images.build(settings, BULLSEYE), images.build(settings)
    answer = images.diagnose(good, bad, "sh", "-c", r'test "$(echo a- | grep "a\-" 2>&1)" = a-')
    assert list_changes(answer) == [[("apt", "grep")]]


def test_a_pip_package_in_an_image_is_bisected(images, docker_user):
    common = ["flask==2.2.2", "jinja2==3.1.2", "itsdangerous==2.1.2", "markupsafe==2.1.5"]
    base = images.build(f"{APT} python3")
    good = images.build(add_pip_packages(docker_user, "old", "3.11", *common, "werkzeug==2.3.4", "click==8.1.3"), base)
    bad = images.build(add_pip_packages(docker_user, "new", "3.11", *common, "werkzeug==3.0.3", "click==8.1.7"), base)
    [cause] = images.diagnose(good, bad, "python3", "-c", "import flask")["causes"]
    [change] = cause["changes"]
    assert (change["name"], change["last_good"], change["first_bad"]) == ("werkzeug", "2.3.8", "3.0.0")
    guard = docker_user("matrix", "run", ".envdoctor/diagnosis/matrix.yaml", "--json")
    assert guard.outcomes == {"werkzeug=2.3.4": "pass", "werkzeug=3.0.3": "fail"}


def test_python_between_two_debian_releases(images, docker_user):
    good = images.build(f"{APT} python3\n{add_pip_packages(docker_user, 'old', '3.9', 'six==1.15.0')}", BULLSEYE)
    bad = images.build(f"{APT} python3\n{add_pip_packages(docker_user, 'new', '3.11', 'six==1.16.0')}")
    answer = images.diagnose(good, bad, "python3", "-c", "import six; from collections import Mapping")
    assert list_changes(answer) == [[("python", "python")]]
    assert answer["causes"][0]["changes"][0]["first_bad"] is None


@pytest.mark.skipif(shutil.disk_usage("/dev/shm").free < 200 << 20, reason="/dev/shm is as small as a container's")
def test_here_against_an_image_whose_shared_memory_is_too_small(images, docker_user):
    script = """\
import mmap, tempfile
with tempfile.TemporaryFile(dir="/dev/shm") as file:
    file.truncate(100 << 20)
    mmap.mmap(file.fileno(), 0).write(bytes(100 << 20))
"""
    docker_user.write("repro.py", script)
    answer = images.diagnose("here", images.build(f"{APT} python3"), "python3", "repro.py")
    assert list_changes(answer) == [[("machine", "shm")]]


def test_the_matrix_between_two_images_has_the_causes_as_axes(images, docker_user):
    good = images.build("RUN echo 1 > /etc/role\nENV MODE=safe\nUSER nobody")
    bad = images.build("RUN echo 2 > /etc/role && touch /etc/other\nENV MODE=fast")
    script = 'grep -q 1 /etc/role || exit 3; [ "$MODE" = safe ] || [ "$(id -u)" != 0 ]'
    answer = images.diagnose(good, bad, script)
    assert list_changes(answer) == [[("env", "MODE"), ("machine", "user")], [("file", "/etc/role")]]
    guard = docker_user("matrix", "run", ".envdoctor/diagnosis/matrix.yaml", "--json")
    assert guard.code == 0, guard.err
    assert sorted(guard.outcomes.values()) == ["fail"] * 5 + ["pass"] * 3


def test_a_library_that_the_loader_is_not_told_of(images):
    base = images.build(f"{APT} jq && mkdir /opt/lib && mv /usr/lib/*/libonig.so.5* /opt/lib && ldconfig")
    listed = "RUN echo /opt/lib > /etc/ld.so.conf.d/opt.conf"
    good = images.build(f"{listed} && ldconfig && cp /usr/lib/*/libz.so.1 /opt/lib/libother.so.1", base)
    assert list_changes(images.diagnose(good, base, "jq", "-n", "1")) == [[("file", "/etc/ld.so.conf.d/opt.conf")]]
    without_ldconfig = images.build(listed, base)
    assert list_changes(images.diagnose(good, without_ldconfig, "jq", "-n", "1")) == [[("file", "/etc/ld.so.cache")]]


def test_a_python_that_was_built_again_beside_a_cache_and_rpm_packages(images, docker_user):
    # As in the official images, no package owns it.
    move = "cp /usr/bin/python3.11 /usr/local/bin/python && cp -rL /usr/lib/python3.11 /usr/local/lib"
    good = images.build(f"{APT} python3 && {move} && mkdir -p /opt/conda /var/lib/rpm && touch /var/lib/rpm/Packages")
    rebuild = "echo >> /usr/local/bin/python && rm /usr/local/lib/python3.11/lib-dynload/_bz2*"
    bad = images.build(f"RUN {rebuild} && mkdir -p /opt/conda/pkgs/a && touch /opt/conda/pkgs/a/b", good)
    done = docker_user("diagnose", "--good", good, "--bad", bad, "--json", "--", "python", "-c", "import bz2")
    assert (list_changes(done.json), done.json["differences"]) == ([[("python", "python")]], 1)
    assert (docker_user.folder / ".envdoctor/diagnosis/index.html").read_text().count("The RPM packages of") >= 2
