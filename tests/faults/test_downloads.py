import gzip
import hashlib
import random
import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.faults.runs import Run, assert_nothing_runs, read_outcomes
from tests.support.command import wait_until

CONTENT = gzip.compress(random.Random(0).randbytes(3 << 20), 1, mtime=0)
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fault = self.server.fault
        self.send_response(200)
        if fault != "cut short with no length":
            self.send_header("Content-Length", str(len(CONTENT)))
        if fault == "called gzip-encoded":
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        cut = fault.startswith("cut short") or fault == "stalled"
        self.wfile.write(CONTENT[: 2 << 20] if cut else CONTENT[::-1] if fault == "other bytes" else CONTENT)
        if fault == "stalled":
            self.rfile.read(1)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(user):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        user.env |= {"ENVDOCTOR_NO_DOWNLOAD": None, "ENVDOCTOR_CACHE": user.folder / "own", "no_proxy": "127.0.0.1"}
        user.write(
            "m.yaml",
            f"""
            trace: false
            axes:
              needs:
                values:
                  nothing: {{run: 'true'}}
                  file:
                    files: {{data: {{url: "http://127.0.0.1:{server.server_port}/data.gz", sha256: {SHA256}}}}}
                    run: gzip --test <data
            """,
        )
        yield server
        server.shutdown()


def downloads(user):
    return [path.name for path in user.folder.glob("own/packages/downloads/*") if path.stat().st_size]


def assert_it_recovers(user, server):
    server.fault = "none"
    assert Run(user).finish().outcomes == {"needs=nothing": "pass", "needs=file": "pass"}
    assert downloads(user) == [SHA256]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("cut short", "could not be fetched"),
        pytest.param("cut short with no length", "SHA-256", marks=pytest.mark.slow),
        ("other bytes", "SHA-256"),
    ],
)
def test_a_bad_download_is_unavailable_and_is_not_kept(user, server, fault, reason):
    server.fault = fault
    done = Run(user).finish()
    assert done.outcomes == {"needs=nothing": "pass", "needs=file": "unavailable"}
    assert reason in done.cells["needs=file"]["summary"]
    assert downloads(user) == []
    assert_it_recovers(user, server)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_run_that_ends_in_mid_download(user, server, number):
    server.fault = "stalled"
    run = Run(user, "--jobs", 1)
    wait_until(lambda: run.announced and downloads(user))
    run.signal(number)
    run.finish(30)
    assert read_outcomes(user.folder / "reports/m") == {"needs=nothing": "pass"}
    assert_nothing_runs(run)
    assert_it_recovers(user, server)


def test_an_archive_that_is_served_as_gzip_encoded_is_not_unpacked(user, server):
    server.fault = "called gzip-encoded"
    assert Run(user).finish().outcomes["needs=file"] == "pass"


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_git_ends_with_the_run_though_its_remote_never_answers(user, ending):
    with socket.create_server(("127.0.0.1", 0)) as remote:
        remote.settimeout(60)
        url = f"http://127.0.0.1:{remote.getsockname()[1]}/code.git"
        user.write("m.yaml", f"sources: {{code: {{git: '{url}', ref: v1}}}}\nrun: 'true'")
        run = Run(user, ENVDOCTOR_NO_DOWNLOAD=None, no_proxy="127.0.0.1")
        with remote.accept()[0]:
            run.process.send_signal(ending)
            run.finish()
            assert_nothing_runs(run)
