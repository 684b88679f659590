"""Small disks and a private Docker engine, in namespaces that are removed after the test."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import docker
import psutil
import pytest

from tests.support.command import wait_until

_LOOPBACK_UP = "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))"


def find_root_wrapper():
    """Return the words that run a command as root, or skip the test. sudo is used only with permission."""
    if not os.geteuid():
        return []
    if not os.environ.get("ENVDOCTOR_TEST_SUDO"):
        pytest.skip("a private engine needs root; ENVDOCTOR_TEST_SUDO=1 allows sudo for it")
    return ["sudo", "-n"]


class Namespaces:
    """New namespaces. An ordinary user is root in them, or else `as_root` is a wrapper that makes it the real root."""

    def __init__(self, *kinds, as_root=()):
        in_user_namespace = os.geteuid() and not as_root
        options = ["--map-root-user"] if in_user_namespace else []
        if "--pid" in kinds:
            options.append("--mount-proc")
        # As process 1, bash reaps orphans; and it ends with this process, which holds its stdin.
        self._holder = subprocess.Popen(
            [*as_root, "unshare", "--fork", *kinds, *options, "bash", "-c", "echo; read"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # sudo would take over a terminal
        )
        if not self._holder.stdout.readline():
            pytest.skip(f"no namespaces: {self._holder.communicate()[1].strip()}")
        self.pid = psutil.Process(self._holder.pid).children(recursive=True)[-1].pid
        user = ["--user", "--preserve-credentials"] if in_user_namespace else []
        self.enter = [*as_root, "nsenter", f"--target={self.pid}", *user, *kinds]

    def run(self, *words):
        return subprocess.check_output([*self.enter, *map(str, words)], text=True, start_new_session=True)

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
        used = int(self._namespaces.run("df", "--block-size=1", "--output=used", self.path).split()[-1])
        # Otherwise mount repeats the owner's id, which means something else in a user namespace.
        self._namespaces.run("mount", "--options-mode=ignore", "-o", f"remount,size={used + size}", self.path)


class PrivateEngine:
    """A Docker daemon with its own network, so that it cannot disturb the machine's bridge or ports.

    Only the daemon runs as root. The network belongs to the user, who joins it with `network.enter`.
    """

    TCP = "tcp://127.0.0.1:2375"

    def __init__(self, folder):
        self._program = shutil.which("dockerd", path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip("no dockerd")
        self._folder, self._launcher, self._as_root = folder, None, find_root_wrapper()
        self.network = Namespaces("--net")
        self.network.run(sys.executable, "-c", _LOOPBACK_UP)
        self._namespaces = Namespaces("--mount", "--pid", as_root=self._as_root)
        self._namespaces.run("mount", "-t", "tmpfs", "tmpfs", "/run")  # hides the machine's own containerd
        self.disk = Disk(self._namespaces, folder / "data", "2g")
        self.address = f"unix://{folder}/socket"
        (folder / "daemon.json").write_text("{}")

    def start(self):
        if self._launcher and self._launcher.poll() is None:
            return
        self._namespaces.run("rm", "-f", "/run/docker.pid", "/run/docker/containerd/containerd.pid")
        command = [
            *(*self._namespaces.enter, f"--net=/proc/{self.network.pid}/ns/net", self._program),
            *("--host", self.address, "--host", self.TCP, "--tls=false", "--data-root", self.disk.path),
            *("--config-file", self._folder / "daemon.json", "--bridge=none", "--iptables=false", "--ip6tables=false"),
            f"--group={os.getegid()}",
        ]
        with (self._folder / "log").open("a") as log:
            self._launcher = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        self.client = wait_until(self._try_connect, 120)

    def kill(self):
        self._signal("KILL", self._daemon, *self._daemon.children())
        self._launcher.wait(60)

    def stop(self):
        self._signal("TERM", self._daemon)
        self._launcher.wait(120)

    def suspend(self):
        self._signal("STOP", self._daemon)

    def resume(self):
        """nsenter stops when its child does, and so does sudo."""
        parents = self._daemon.parents()
        self._signal("CONT", self._daemon, *parents[: parents.index(psutil.Process())])

    def is_running(self, program):
        with suppress(psutil.Error):
            return any(
                child.name() == program for child in psutil.Process(self._namespaces.pid).children(recursive=True)
            )
        return False

    def close(self):
        try:
            if self._launcher and self._launcher.poll() is None:
                self.stop()
        finally:
            self._namespaces.close()
            self.network.close()

    @property
    def _daemon(self):
        process = psutil.Process(self._launcher.pid)
        while process.name() != "dockerd":
            [process] = process.children()
        return process

    def _signal(self, name, *processes):
        pids = [str(process.pid) for process in processes]
        subprocess.run([*self._as_root, "sh", "-c", f'kill -{name} "$@"', "sh", *pids], check=True)

    def _try_connect(self):
        assert self._launcher.poll() is None, (self._folder / "log").read_text()[-2000:]
        with suppress(docker.errors.DockerException):
            return docker.DockerClient(self.address, version="auto", timeout=300)
        return None
