"""Small disks and a private Docker engine, in namespaces that are removed after the test."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import docker
import psutil
import pytest

from tests.support.command import wait_until

_LOOPBACK_UP = "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))"


class Namespaces:
    def __init__(self, *kinds):
        if os.geteuid():
            pytest.skip("mounting needs root")
        own_proc = ["--mount-proc"] if "--pid" in kinds else []
        # As process 1, bash reaps orphans; and it ends with this process, which holds its stdin.
        self._holder = subprocess.Popen(
            ["unshare", "--fork", *kinds, *own_proc, "bash", "-c", "echo; read"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if not self._holder.stdout.readline():
            self._holder.communicate()
            pytest.skip("this machine allows no namespaces")
        self.pid = psutil.Process(self._holder.pid).children()[0].pid
        self.enter = ["nsenter", f"--target={self.pid}", *kinds]

    def run(self, *words):
        subprocess.run([*self.enter, *map(str, words)], check=True)

    def close(self):
        self._holder.communicate(timeout=120)


class Disk:
    """A small tmpfs. Commands started with `through` see it at `path`, and the test at `outside_path`."""

    def __init__(self, namespaces, path, size):
        path.mkdir(exist_ok=True)
        namespaces.run("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", path)
        self._namespaces, self.path, self.outside_path = namespaces, path, Path(f"/proc/{namespaces.pid}/root{path}")
        self.through = [*namespaces.enter, "env", f"--chdir={path.parent}"]

    def leave_free(self, size):
        total = shutil.disk_usage(self.outside_path).used + size
        self._namespaces.run("mount", "-o", f"remount,size={total}", self.path)


class PrivateEngine:
    """A Docker daemon with its own network, so that it cannot disturb the machine's bridge or ports."""

    TCP = "tcp://127.0.0.1:2375"

    def __init__(self, folder):
        self._program = shutil.which("dockerd", path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip("no dockerd")
        self._folder, self._launcher = folder, None
        self.namespaces = Namespaces("--mount", "--net", "--pid")
        self.namespaces.run(sys.executable, "-c", _LOOPBACK_UP)
        self.namespaces.run("mount", "-t", "tmpfs", "tmpfs", "/run")  # hides the machine's own containerd
        self.disk = Disk(self.namespaces, folder / "data", "2g")
        self.address = f"unix://{folder}/socket"
        (folder / "daemon.json").write_text("{}")

    def start(self):
        if self._launcher and self._launcher.poll() is None:
            return
        self.namespaces.run("rm", "-f", "/run/docker.pid", "/run/docker/containerd/containerd.pid")
        options = [
            *("--host", self.address, "--host", self.TCP, "--tls=false", "--data-root", self.disk.path),
            *("--config-file", self._folder / "daemon.json", "--bridge=none", "--iptables=false", "--ip6tables=false"),
        ]
        with (self._folder / "log").open("a") as log:
            self._launcher = subprocess.Popen([*self.namespaces.enter, self._program, *options], stdout=log, stderr=log)
        self.client = wait_until(self._try_connect, 120)

    @property
    def daemon(self):
        return psutil.Process(self._launcher.pid).children()[0]

    def kill(self):
        daemon = self.daemon
        for process in (daemon, *daemon.children()):
            process.kill()
        self._launcher.wait(60)

    def stop(self):
        self.daemon.terminate()
        self._launcher.wait(120)

    def resume(self):
        """nsenter stops when its child does."""
        self.daemon.resume()
        self._launcher.send_signal(signal.SIGCONT)

    def is_running(self, program):
        with suppress(psutil.Error):
            return any(
                child.name() == program for child in psutil.Process(self.namespaces.pid).children(recursive=True)
            )
        return False

    def close(self):
        try:
            if self._launcher and self._launcher.poll() is None:
                self.stop()
        finally:
            self.namespaces.close()

    def _try_connect(self):
        assert self._launcher.poll() is None, (self._folder / "log").read_text()[-2000:]
        with suppress(docker.errors.DockerException):
            return docker.DockerClient(self.address, version="auto", timeout=300)
        return None
