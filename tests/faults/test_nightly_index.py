"""A nightly index that answers 404 to everything is down, even if the main index has older releases."""

import uuid
from contextlib import closing

import pytest

from tests.support.index import Index

pytestmark = pytest.mark.slow

WAYS = {
    "unpinned": "pip_index: {url}\npip: {lib}",
    "discovered": "pip_index: {url}\naxes: {{lib: {{pip: {lib}, discover: {{last: 1}}}}}}",
    "a dependency": "pip_index: {url}\npip: {lib}app==1.0",
    "requirements file": "pip: -r requirements.txt",
}


@pytest.fixture
def lib(user, index):
    name = f"lamp{uuid.uuid4().hex[:8]}"
    user.env = {"PIP_INDEX_URL": index.url, "UV_HTTP_RETRIES": "0"}
    index.publish(name, "1.1", "raise ValueError('old')")
    index.publish(f"{name}app", "1.0", requires=[name])
    return name


@pytest.fixture
def nightly(lib):
    with closing(Index()) as server:
        server.publish(lib, "2.0")
        yield server


@pytest.mark.parametrize("way", WAYS)
def test_a_night_of_404_is_an_outage(user, lib, nightly, way):
    user.write("requirements.txt", f"--extra-index-url {nightly.url}\n{lib}")
    matrix = f"python: 3.11\nrun: python -c 'import {lib}'\n" + WAYS[way].format(url=nightly.url, lib=lib)
    nights = []
    for nightly.status in (None, 404, None):
        done = user.run(matrix, "--refresh")
        nights.append((done.cell["outcome"], done.cell["lock"]["pip"][lib], done.json["changes"]))
        # A discovered version is pinned, and its wheel may be in the cache.
        assert bool(done.cell.get("lapse")) == bool(nightly.status) or way == "discovered"
    assert nights == [("pass", "2.0", [])] * 3


def test_an_index_need_not_have_what_is_pinned_or_discovered(user, index, lib, nightly):
    index.publish(f"{lib}other", "1.0")
    axes = f"axes: {{other: {{pip: {lib}other, discover: {{last: 1}}}}}}"
    for _ in range(2):
        done = user.run(f"python: 3.11\npip_index: {nightly.url}\n{axes}\nrun: 'true'", "--refresh")
        assert done.outcomes == {"other=1.0": "pass"} and "Cannot discover" not in done.err
