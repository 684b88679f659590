import os
import shutil
from contextlib import closing
from pathlib import Path

import hypothesis
import pytest

from tests.results.console import Console
from tests.support import fast_tier
from tests.support.command import User, stretch
from tests.support.index import Index
from tests.support.upstream import Upstream

# Kept between runs, since interpreters and base images take most of a first run's time.
os.environ["ENVDOCTOR_CACHE"] = os.environ.get("ENVDOCTOR_TEST_CACHE") or str(
    Path(__file__).parents[1] / ".tools/cache"
)
os.environ["ENVDOCTOR_NO_DOWNLOAD"] = "1"
# These two checks measure the machine's speed.
hypothesis.settings.register_profile("patient", deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow])
hypothesis.settings.load_profile("patient")

# A test is in the fast tier (`pytest -m fast`) unless it is in one of these folders, uses one of these fixtures,
# or has one of these marks. `skipif` means that a system tool is needed. Hypothesis tests are left out too.
SLOW_FOLDERS = {"e2e", "faults", "nightly", "real"}
SLOW_FIXTURES = {"anywhere", "browser", "console", "docker_client", "in_browser", "index", "upstream", "user"}
SLOW_MARKS = {"integration", "skipif", "slow"}


def is_fast(item):
    if item.path.relative_to(Path(__file__).parent).parts[0] in SLOW_FOLDERS:
        return False
    if any(mark.name in SLOW_MARKS for mark in item.iter_markers()):
        return False
    if getattr(item.function, "is_hypothesis_test", False):
        return False
    fixtures = set(item.fixturenames)
    if hasattr(item, "callspec"):
        # A parametrized fixture may take the name of another fixture, and request it at run time.
        fixtures.update(value for value in item.callspec.params.values() if isinstance(value, str))
    return fixtures.isdisjoint(SLOW_FIXTURES)


def pytest_configure(config):
    config.option.reportchars += "s"  # list the reasons for skips


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if is_fast(item):
            item.add_marker("fast")


@pytest.fixture(autouse=True)
def fast_tier_violations(request):
    """Fail a fast test that opens an engine or uses the network, even if the code under test hides the error."""
    if not request.node.get_closest_marker("fast"):
        yield []
        return
    with fast_tier.guard() as violations:
        yield violations
    assert not violations, "Use FakeEngine, or mark the test `integration`."


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("ENVDOCTOR_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"A skipped test is a failure here: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def docker_client():
    """A client of the engine that envdoctor finds."""
    import docker

    from envdoctor.engines.choose import connect_to_docker
    from envdoctor.errors import Unavailable

    try:
        options = connect_to_docker()._options
    except Unavailable as error:
        pytest.skip(str(error))
    return docker.DockerClient(**options)


# Playwright keeps an event loop running, which must be gone before other modules' tests start theirs.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=stretch(10_000))
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def user(tmp_path):
    """A user of the local engine."""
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


@pytest.fixture
def upstream():
    library = Upstream()
    yield library
    for index in library.indexes:
        index.close()


@pytest.fixture
def console(tmp_path, monkeypatch, capfd):
    return Console(tmp_path, monkeypatch, capfd)
