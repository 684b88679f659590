"""A real package index on loopback, whose wheels the tests make."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from base64 import urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def wheel(name, version, code="", requires=(), more_files=None):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files = {
        f"{name}.py": f"version = {version!r}\n{code}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files |= more_files or {}
    digests = {path: urlsafe_b64encode(hashlib.sha256(text.encode()).digest()) for path, text in files.items()}
    rows = [
        f"{path},sha256={digest.decode().rstrip('=')},{len(files[path].encode())}" for path, digest in digests.items()
    ]
    files[f"{info}/RECORD"] = "\n".join([*rows, f"{info}/RECORD,,\n"])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return f"{name}-{version}-py3-none-any.whl", buffer.getvalue()


def tar_of(files, mode):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


class Index(ThreadingHTTPServer):
    """Set `status` for an outage, and `login` to "user:password" to require one. `files` are under /files/.

    `fault` may return a status, headers and a body to send for a path, in place of the right answer,
    or a function that is given the request's handler.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/simple"
        self.projects, self.files, self.requests = {}, {}, []
        self.status = self.login = None
        self.fault = lambda path: None
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def publish(self, name, version, code="", requires=(), yanked=False, uploaded="2024-01-01T00:00:00Z"):
        self.add(name, *wheel(name, version, code, requires), yanked, uploaded)

    def add(self, name, filename, content, yanked=False, uploaded="2024-01-01T00:00:00Z"):
        self.files[filename] = content
        entry = {"filename": filename, "url": f"/files/{filename}", "yanked": yanked, "upload-time": uploaded}
        self.projects.setdefault(name, []).append(entry | {"hashes": {"sha256": hashlib.sha256(content).hexdigest()}})

    def downloads(self):
        return [path for method, path in self.requests if method == "GET" and path.startswith("/files/")]

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server
        index.requests.append((self.command, self.path))
        kind, _, name = self.path.strip("/").partition("/")
        if callable(fault := index.fault(self.path)):
            fault(self)
        elif fault:
            self.reply(*fault)
        elif index.status:
            self.send_error(index.status)
        elif (
            index.login and self.headers["Authorization"] != f"Basic {base64.b64encode(index.login.encode()).decode()}"
        ):
            self.send_error(401)
        elif kind == "simple" and name in index.projects:
            page = {"meta": {"api-version": "1.0"}, "name": name, "files": index.projects[name]}
            self._send(json.dumps(page).encode(), "application/vnd.pypi.simple.v1+json")
        elif kind == "files" and name in index.files:
            self._send(index.files[name], "application/octet-stream")
        else:
            self.send_error(404)

    do_HEAD = do_POST = do_GET

    def _send(self, body, content_type):
        self.reply(200, {"Content-Type": content_type}, body)

    def reply(self, status, headers, body):
        if status is None:
            return  # close the connection without a word
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
