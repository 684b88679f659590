import os
import shutil
from contextlib import closing
from pathlib import Path

import docker
import pytest

from tests.support.command import User
from tests.support.index import Index

# Kept between runs, since interpreters and base images take most of a first run's time.
os.environ["ENVDOCTOR_CACHE"] = os.environ.get("ENVDOCTOR_TEST_CACHE") or str(
    Path(__file__).parents[1] / ".tools/cache"
)
os.environ["ENVDOCTOR_NO_DOWNLOAD"] = "1"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("ENVDOCTOR_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"A skipped test is a failure here: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def docker_client():
    try:
        client = docker.from_env()
        client.ping()
    except docker.errors.DockerException as error:
        pytest.skip(f"no Docker engine: {error}")
    return client


# Playwright keeps an event loop running, which must be gone before other modules' tests start theirs.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def user(tmp_path):
    """On the local engine."""
    return User(tmp_path)


@pytest.fixture
def docker_user(tmp_path, docker_client):
    return User(tmp_path, engine="docker")


@pytest.fixture(params=["local", "docker"])
def anywhere(request):
    """A user of each engine in turn."""
    return request.getfixturevalue("user" if request.param == "local" else "docker_user")


@pytest.fixture
def index():
    with closing(Index()) as server:
        yield server
