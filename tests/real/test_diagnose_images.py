"""`diagnose` with real Debian and PyPI packages in images."""

import shutil
from contextlib import closing

import pytest

from envdoctor.diagnose.sides.uv import run_uv_pip
from envdoctor.settings import Settings, shipped
from tests.diagnose.images.pairs import Images, list_changes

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
