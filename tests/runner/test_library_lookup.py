import gzip
from types import SimpleNamespace

import pytest

from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import Outcome
from envdoctor.packages.apt import contents
from envdoctor.packages.apt import settings as apt_settings
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.results.failures import ErrorParts
from envdoctor.results.model import CellResult
from envdoctor.runner.cells.measure import add_library_hint
from tests.support.index import Index

ERROR = "ImportError: {}: cannot open shared object file: No such file or directory"
CONTENTS = gzip.compress(
    b"lib/x86_64-linux-gnu/libfirst.so.1    libs/libfirst1\n"
    b"usr/lib/editor/libprivate.so.1    editors/editor\n"
    + b"".join(b"usr/lib/libn%d.so.1\tuniverse/libs/libn%d\n" % (n, n) for n in range(3000))
    + b"usr/lib/x86_64-linux-gnu/libtwo.so.2    libs/two-b,libs/two-a\n"
)


@pytest.fixture
def mirror(monkeypatch):
    server = Index()
    server.fault = lambda _: (200, {}, CONTENTS)
    monkeypatch.setattr(apt_settings, "find_mirror", lambda _: f"http://{server.address}")
    monkeypatch.setattr(apt_settings, "proxy_variables", dict)
    yield server
    server.close()


@pytest.fixture
def look_up(tmp_path):
    index = contents.LibraryIndex(ResolutionCache(SimpleNamespace(cache=tmp_path, refresh=False)))

    def find_hint(library, release="debian bookworm amd64", hint=""):
        attempt = SimpleNamespace(steps=[SimpleNamespace(output=f"release {release}\n")])
        engine = SimpleNamespace(attempt=lambda *_: attempt)
        error = ERROR.format(library)
        cell = CellResult(
            "", {}, "", Outcome.FAIL, summary=error + hint, signature="abc", error=ErrorParts(message=error, hint=hint)
        )
        found = add_library_hint(cell, engine, None, Recipe("true"), index)
        assert (found.outcome, found.signature, found.error.message) == (Outcome.FAIL, "abc", error)
        return found.summary.removeprefix(error)

    return find_hint


def test_the_index_is_read_once_for_each_release(mirror, look_up):
    assert look_up("libfirst.so.1") == " (in Debian bookworm it is in libfirst1)"
    assert look_up("libtwo.so.2") == " (in Debian bookworm it is in two-a or two-b)"
    assert look_up("libprivate.so.1") == look_up("libfirst.so.2") == ""
    assert look_up("libn2999.so.1", "ubuntu noble amd64") == " (in Ubuntu noble it is in libn2999)"
    assert [path for _, path in mirror.requests] == [
        "/dists/bookworm/main/Contents-amd64.gz",
        "/dists/noble/Contents-amd64.gz",
    ]


def test_nothing_is_fetched_for_another_system_or_a_library_in_the_table(mirror, look_up):
    hint = " (it is in Debian's libgl1 and in conda-forge's libgl)"
    assert look_up("libGL.so.1", hint=hint) == hint
    assert look_up("libfirst.so.1", "alpine  ") == ""
    assert mirror.requests == []


@pytest.mark.parametrize("answer", [(404, {}, b""), (200, {}, b"<html>"), (200, {}, CONTENTS[:-20]), (None, {}, b"")])
def test_a_broken_mirror_is_asked_once_and_adds_nothing(mirror, look_up, answer):
    mirror.fault = lambda _: answer
    assert look_up("libfirst.so.1") == look_up("libtwo.so.2") == ""
    assert len(mirror.requests) == 1


@pytest.mark.parametrize("limit", ["MAX_SECONDS", "MAX_UNPACKED_BYTES"])
def test_an_index_past_a_limit_adds_nothing(mirror, look_up, monkeypatch, limit):
    monkeypatch.setattr(contents, limit, 0)
    assert look_up("libfirst.so.1") == ""
