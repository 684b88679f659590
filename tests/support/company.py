"""A company's network on loopback: a server with its own certificate authority, and real proxies in front of it."""

import hashlib
import json
import os
import socket
import ssl
import subprocess
import sys
import time
import urllib.parse
import uuid
from contextlib import contextmanager

from tests.support.command import wait_until
from tests.support.index import Index, tar_of

# pproxy expects an event loop to exist, which Python 3.14 no longer creates.
_PPROXY = "import asyncio, pproxy.server; asyncio.set_event_loop(asyncio.new_event_loop()); pproxy.server.main()"


def without_network_settings(home):
    """Return the changes to the environment that leave no setting for certificates or proxies, in a file either."""
    words = ("CERT", "SSL", "CA_BUNDLE", "PROXY", "CONDARC", "XDG_CONFIG")
    cleared = dict.fromkeys(name for name in os.environ if any(word in name.upper() for word in words))
    return cleared | {"HOME": home, "PIP_CONFIG_FILE": os.devnull}


class CompanyServer(Index):
    """A pip index, a conda channel, a file server and a git remote over TLS. `name` is its package of each kind."""

    def __init__(self, certificate):
        self._context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        certificate.configure_cert(self._context)
        super().__init__()
        self.root = f"https://{self.address}"
        self.name = f"lamp{uuid.uuid4().hex[:8]}"
        self.publish(self.name, "1.0")
        self.files["note"] = self.name.encode()
        self.note_sha256 = hashlib.sha256(self.files["note"]).hexdigest()
        self.repositories = None
        self.fault = self.serve
        self._record = {"name": self.name, "version": "1", "build": "0", "build_number": 0, "depends": []}
        files = {"info/index.json": json.dumps(self._record), "info/files": "lamp\n", "lamp": "on"}
        self._package = tar_of(files, "w:bz2")

    def finish_request(self, request, address):
        with self._context.wrap_socket(request, server_side=True) as connection:
            super().finish_request(connection, address)

    def handle_error(self, *_):
        """Say nothing when a client refuses the certificate."""

    def serve(self, path):
        if path.startswith("/git/"):
            return lambda handler: serve_git(handler, self.repositories)
        if path.endswith(".tar.bz2"):
            return 200, {}, self._package
        if path.endswith("/repodata.json"):
            subdir = path.split("/")[-2]
            record = self._record | {"subdir": subdir, "sha256": hashlib.sha256(self._package).hexdigest()}
            packages = {f"{self.name}-1-0.tar.bz2": record}
            return 200, {}, json.dumps({"info": {"subdir": subdir}, "packages": packages}).encode()
        return None


def serve_git(handler, folder):
    """Answer a request under /git/ with git's own server."""
    url = urllib.parse.urlsplit(handler.path)
    variables = {
        "PATH": os.environ["PATH"],
        "GIT_PROJECT_ROOT": str(folder),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": handler.headers.get("Git-Protocol", ""),
        "PATH_INFO": url.path.removeprefix("/git"),
        "QUERY_STRING": url.query,
        "REQUEST_METHOD": handler.command,
        "CONTENT_TYPE": handler.headers.get("Content-Type", ""),
    }
    request = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
    answer = subprocess.run(["git", "http-backend"], input=request, env=variables, capture_output=True).stdout
    head, _, body = answer.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    handler.reply(int(headers.pop("Status", "200")[:3]), headers, body)


def commit(folder, files, links=None):
    """Commit files to a new or existing repository, and return the id. `links` gives the commit of each submodule."""

    def git(*arguments):
        command = ["git", "-C", folder, "-c", "user.name=Tests", "-c", "user.email=tests@example.org", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    folder.mkdir(parents=True, exist_ok=True)
    git("init", "--initial-branch=main")
    for name, text in files.items():
        (folder / name).write_text(text)
    git("add", *files)
    for name, link in (links or {}).items():
        git("update-index", "--add", "--cacheinfo", f"160000,{link},{name}")
    git("commit", "--no-gpg-sign", "--message", "Change")
    return git("rev-parse", "HEAD")


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def run_socks_proxy(server, login=""):
    """Yield the address of a SOCKS5 proxy. Whatever it is asked for, it connects only to `server`."""
    address = f"127.0.0.1:{unused_port()}"
    listen = f"socks5://{address}" + (f"#{login}" if login else "")
    options = ["-l", listen, "-r", f"tunnel://{server.address}", "--auth", "0"]
    with _run_server([sys.executable, "-c", _PPROXY, *options], address):
        yield address


@contextmanager
def run_http_proxy(server, folder, login):
    """Yield the address of a tinyproxy that needs a login, and leads only to `server`."""
    port = unused_port()
    with run_socks_proxy(server) as upstream:
        settings = folder / "tinyproxy.conf"
        settings.write_text(
            f"Listen 127.0.0.1\nPort {port}\nBasicAuth {login.replace(':', ' ')}\nUpstream socks5 {upstream}\n"
        )
        with _run_server(["tinyproxy", "-d", "-c", settings], f"127.0.0.1:{port}"):
            yield f"127.0.0.1:{port}"


@contextmanager
def _run_server(command, address):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: _accepts(address))
            yield
        finally:
            process.kill()


def _accepts(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def stall(handler, *, drip):
    """Keep a request waiting until its client leaves: in silence, or with one byte now and then."""
    if drip:
        handler.send_response(200)
        handler.send_header("Content-Length", "1000000")
        handler.end_headers()
        while True:
            handler.wfile.write(b"0")
            time.sleep(0.1)
    handler.rfile.read()
