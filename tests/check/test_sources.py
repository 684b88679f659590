import gzip
import threading
import time
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from msgspec.structs import replace

from envdoctor.check import sources
from envdoctor.check.sources import load_results
from envdoctor.errors import EnvdoctorError
from envdoctor.results.document import write_listing
from tests.check.cases import PASTES
from tests.check.matrices import MATRICES


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        with suppress(ConnectionError):
            if self.path == "/bomb.json":
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(bytes(2 << 20)))
            elif self.path == "/moved.json":
                self.wfile.write(b"HTTP/1.0 302 Found\r\nLocation: /jinja2/results.json\r\n\r\n")
                self.trickle()
            elif self.path == "/slow.json":
                self.wfile.write(b"HTTP/1.0 200 OK\r\nX-Slow: ")
                self.trickle()
            else:
                super().do_GET()

    def trickle(self):
        for _ in range(60):
            self.wfile.write(b"x")
            time.sleep(0.05)

    def log_message(self, *_):
        pass


@pytest.fixture
def root(site):
    root = site(MATRICES["jinja2"], replace(MATRICES["tesseract"], name="two words #2"))
    write_listing(root)
    return root


@pytest.fixture
def url(root, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(sources, "MAX_BYTES", 1 << 20)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_file_a_folder_a_site_and_the_url_of_each(root, url):
    def names(source):
        return [results.name for results in load_results(source)]

    for base in (str(root), root.as_uri(), url):
        for path in ("/jinja2/results.json", "/jinja2", "/jinja2/", "/jinja2/index.html"):
            assert names(base + path) == ["jinja2"]
        for path in ("", "/", "/index.html", "/index.json"):
            assert names(base + path) == ["jinja2", "two words #2"]
    assert names(f"{url}/jinja2/?rows=a#cell") == names(f"{url}/moved.json") == ["jinja2"]


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("bomb.json", None, "over the limit of 1 MiB"),
        ("nothing", None, "holds no results"),
        ("a.json", '{"format": 1, "name": 3}', "is damaged"),
        ("a.json", '{"format": 99}', "Upgrade envdoctor"),
        ("index.json", '{"matrices": ["../secret"]}', "cannot name a folder"),
        ("index.json", '{"matrices": ["gone"]}', "does not serve"),
    ],
)
@pytest.mark.integration
def test_a_bad_site_is_refused(root, url, path, content, message):
    if content:
        (root / path).write_text(content)
    with pytest.raises(EnvdoctorError, match=message):
        load_results(f"{url}/{path}")


@pytest.mark.integration
def test_a_site_that_trickles_is_given_up(url, monkeypatch):
    monkeypatch.setattr(sources, "TIMEOUT_SECONDS", 1)
    with pytest.raises(EnvdoctorError, match="took over 1 s"):
        load_results(f"{url}/slow.json")


def test_a_matrix_file_is_not_taken_for_results():
    with pytest.raises(EnvdoctorError, match="envdoctor matrix run"):
        load_results("tesseract.yaml")


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_no_escape_reaches_the_terminal(site, check, tmp_path, options):
    results, escape = MATRICES["jinja2"], "\x1b]0;title\x07\x1b[2J\x9b1m\u202e"
    findings = [replace(f, note=f"why{escape}", link=f"https://example.org/{escape}") for f in results.findings]
    (tmp_path / "paste").write_text(PASTES["pip-freeze"])
    root = site(replace(results, title=escape, findings=findings))
    _, output = check(root, "--paste", tmp_path / "paste", *options)
    text = " ".join(output["text"]) if options else output
    assert "why" in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_paste_may_have_any_usual_encoding(site, check, tmp_path, encoding):
    (tmp_path / "paste").write_text(PASTES["pip-freeze"] + "# café", encoding=encoding, newline="\r\n")
    assert check(site(MATRICES["jinja2"]), "--paste", tmp_path / "paste")[0] == 1
