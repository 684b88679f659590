import pytest

from envdoctor.report.site.write import write_site
from tests.report.nights import Nights
from tests.report.samples import store
from tests.support.command import stretch


@pytest.fixture(scope="session")
def _report_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def _private_cache(_report_cache, monkeypatch):
    monkeypatch.setenv("ENVDOCTOR_CACHE", str(_report_cache))


@pytest.fixture
def nights(console, monkeypatch):
    return Nights(console, monkeypatch)


@pytest.fixture
def site(tmp_path):
    return tmp_path / "a site"


@pytest.fixture
def publish(site):
    """Stores each run in turn, writes the site, and gives the last one's folder."""

    def publish(*runs, logs=None, **options):
        for results in runs:
            store(site, results, logs)
        write_site(site, **options)
        return site / runs[-1].name

    return publish


@pytest.fixture
def visit(browser, site):
    """Opens a folder's page. The test fails on any console error, or any request that leaves the site."""
    contexts, troubles = [], []

    def visit(folder, fragment="", *, origin=None, errors_expected=False, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(stretch(15_000))
        inside = origin or site.as_uri()
        page.on("pageerror", troubles.append)
        page.on("dialog", troubles.append)
        page.on("request", lambda request: request.url.startswith(inside) or troubles.append(request.url))
        if not errors_expected:
            page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        page.goto(f"{inside}{(folder / 'index.html').as_uri().removeprefix(site.as_uri())}#{fragment}")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert troubles == []
