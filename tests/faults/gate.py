"""Pause a setup command half-way, on either engine, until the test lets it continue."""

import queue
import socket
import threading
import uuid
from contextlib import suppress


class Gate:
    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._waiting = queue.Queue()
        self._is_open = False
        self.arrivals = 0
        port = self._listener.getsockname()[1]
        # The token makes an environment that no earlier test has built.
        self.setup = f"echo -n first >>halves; read </dev/tcp/127.0.0.1/{port}; echo second >>halves # {uuid.uuid4()}"
        self.completeness_check = 'test "$(cat "$ENVDOCTOR_SOURCES/halves")" = firstsecond'
        threading.Thread(target=self._accept, daemon=True).start()

    def wait_for_arrival(self):
        """Wait for a setup command to reach the gate. Return its connection, which closes when the command ends."""
        connection = self._waiting.get(timeout=300)
        connection.settimeout(60)
        return connection

    def open(self):
        """Let all later setup commands pass without a pause."""
        self._is_open = True

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self.arrivals += 1
                if self._is_open:
                    with connection, suppress(OSError):
                        connection.sendall(b"\n")
                else:
                    self._waiting.put(connection)
