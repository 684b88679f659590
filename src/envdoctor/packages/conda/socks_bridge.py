"""An HTTP proxy on loopback that leads to a SOCKS proxy. rattler can use only the first kind."""

import secrets
import socket
import threading
from base64 import b64encode
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import socks

from envdoctor.packages.network import SILENCE_SECONDS
from envdoctor.privacy.redaction import register_url


@cache
def start_bridge(socks_url: str) -> str:
    """Start a bridge that lasts as long as this process, and return its URL."""
    bridge = _Bridge(socks_url)
    threading.Thread(target=bridge.serve_forever, daemon=True).start()
    return register_url(f"http://{bridge.login}@127.0.0.1:{bridge.server_port}")


class _Bridge(ThreadingHTTPServer):
    request_queue_size = 128  # rattler opens many connections at once

    def __init__(self, socks_url: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.proxy = urlsplit(socks_url)
        self.login = f"envdoctor:{secrets.token_hex()}"  # keeps out this machine's other users

    def connect(self, host: str | None, port: int) -> socket.socket:
        """Open a connection through the SOCKS proxy."""
        connection: socket.socket = socks.create_connection(
            (host, port),
            timeout=SILENCE_SECONDS,
            proxy_type=socks.SOCKS5 if self.proxy.scheme.startswith("socks5") else socks.SOCKS4,
            proxy_addr=self.proxy.hostname,
            proxy_port=self.proxy.port,
            proxy_rdns=self.proxy.scheme in ("socks5h", "socks4a"),
            proxy_username=unquote(self.proxy.username or ""),
            proxy_password=unquote(self.proxy.password or ""),
        )
        return connection


class _Handler(BaseHTTPRequestHandler):
    server: _Bridge

    def do_CONNECT(self) -> None:
        """Pass a request on, and then copy bytes both ways."""
        if self.headers["Proxy-Authorization"] != f"Basic {b64encode(self.server.login.encode()).decode()}":
            self.send_error(403)
            return
        is_tunnel = self.command == "CONNECT"
        target = urlsplit(f"//{self.path}" if is_tunnel else self.path)
        try:
            remote = self.server.connect(target.hostname, target.port or 80)
        except OSError as error:
            self.send_error(407 if "authentication" in str(error) else 502)
            return
        with remote, suppress(OSError):
            if is_tunnel:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                lines = [f"{self.command} {target._replace(scheme='', netloc='').geturl()} HTTP/1.1"]
                lines += [f"{name}: {value}" for name, value in self.headers.items() if "proxy-" not in name.lower()]
                remote.sendall("\r\n".join([*lines, "Connection: close", "", ""]).encode("latin-1"))
            threading.Thread(target=_copy, args=(self.connection, remote), daemon=True).start()
            _copy(remote, self.connection)

    do_GET = do_HEAD = do_CONNECT

    def log_message(self, *_: object) -> None:
        """Log nothing."""


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while block := source.recv(1 << 16):
            target.sendall(block)
        target.shutdown(socket.SHUT_WR)
