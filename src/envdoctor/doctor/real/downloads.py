"""Get a release that no real environment has, as files in a folder of its own."""

import os
import shutil
import tempfile
import threading
from collections import defaultdict
from pathlib import Path

from envdoctor.doctor.mixer import Mixer
from envdoctor.doctor.model import Side
from envdoctor.doctor.real.contents import Installed, read_conda_package, read_pip_folder
from envdoctor.doctor.real.environment import Environment
from envdoctor.doctor.real.sides import RealSides
from envdoctor.doctor.sides.uv import run_uv_pip
from envdoctor.engines.build import Resolvers
from envdoctor.errors import SetupError, Unavailable, Uninstallable
from envdoctor.packages.conda.installer import CondaPackage, host_target
from envdoctor.state import Key
from envdoctor.supervisor.installed import read_conda_records
from envdoctor.trials.environments import PrivatePin


class Downloads:
    """Fetches each release once, from the source that the sides have it from. It is thread-safe."""

    def __init__(self, mixer: Mixer, resolvers: Resolvers, real: RealSides) -> None:
        self._mixer = mixer
        self._resolvers = resolvers
        self._scratch, self._image_platform = real.scratch, real.image_platform
        # Without overlays, a trial could write into uv's cache through a link.
        self._link_mode = "hardlink" if real.host and real.host.runner.has_overlays else "copy"
        self._fetched: dict[object, Installed | SetupError] = {}
        self._locks: dict[object, threading.Lock] = defaultdict(threading.Lock)
        # Once an index is out of reach, each further try would only wait for it again.
        self._outages: dict[str, Unavailable] = {}

    def fetch(self, key: Key, version: str, environment: Environment) -> Installed:
        """Return a release as it was published, for an environment. Raise SetupError if it cannot be had."""
        name = (key, version, environment.minor, environment.root, key.kind == "conda" and environment.prefix)
        source = f"{key.kind} {self._mixer.find_index(key.name)} {self._mixer.has_releases(key.name) or key.name}"
        with self._locks[name]:
            if name not in self._fetched:
                try:
                    if source in self._outages:
                        raise self._outages[source]
                    self._fetched[name] = self._download(key, version, environment)
                except SetupError as error:
                    self._fetched[name] = error
                    if isinstance(error, Unavailable):
                        self._outages[source] = error
        found = self._fetched[name]
        if isinstance(found, SetupError):
            raise found
        return found

    def solve(self, name: str, version: str, environment: Environment, build: str = "*") -> dict[str, CondaPackage]:
        """Return one conda release and the packages that it needs, by name."""
        solved = self._resolvers.conda.solve(host_target(), [f"{name} =={version} {build}"], python=environment.minor)
        return {package.name: package for package in solved}

    def _download(self, key: Key, version: str, environment: Environment) -> Installed:
        name, holders = key.name, self._mixer.list_holders(key, version)
        if holders and all(name in side.unavailable for side in holders):
            raise Uninstallable(holders[0].unavailable[name])
        if any(name in side.editable for side in self._mixer.sides.values()):
            raise Uninstallable("it is a project, and is never taken from an index")
        fetch = self._fetch_pip if key.kind == "pip" else self._fetch_conda
        return fetch(name, version, holders, environment, os.path.realpath(tempfile.mkdtemp(dir=self._scratch)))

    def _fetch_pip(self, name: str, version: str, holders: list[Side], target: Environment, folder: str) -> Installed:
        if not target.python:
            raise Uninstallable(f"{target.label} has no Python to install {name} for")
        pin = self._mixer.find_pin(name, version)
        requirement = pin.requirement if isinstance(pin, PrivatePin) else str(pin)
        project = requirement.partition(" @ ")[2]
        if os.path.isdir(project):  # building it would write into it
            requirement = shutil.copytree(project, f"{folder}.source", symlinks=True)
        options = ["--target", folder, "--no-deps", f"--link-mode={self._link_mode}"]
        # A build can take an hour and then fail, and one for an image would be for this machine.
        was_installed = any(f"{side.python}.".startswith(f"{target.minor}.") for side in holders)
        if target.root or not (project or was_installed):
            options.append("--only-binary=:all:")
        run_uv_pip(
            ["install", "-r", "-", *options, *["--python-platform", self._image_platform] * bool(target.root)],
            [requirement],
            target.python,
            self._resolvers.settings,
            interpreter=None if target.root else target.interpreter,
            index=pin.index if isinstance(pin, PrivatePin) else None,
        )
        return read_pip_folder(folder)[0]

    def _fetch_conda(self, name: str, version: str, holders: list[Side], target: Environment, folder: str) -> Installed:
        build = holders[0].conda_builds.get(name, "*") if holders else "*"
        try:
            solved = self.solve(name, version, target, build)
        except Uninstallable:
            solved = self.solve(name, version, target)
        wanted = [solved[name]]
        if solved[name].noarch == "python" and "python" in solved:
            wanted.append(solved["python"])  # it says where the files go
        self._resolvers.conda.link(wanted, host_target(), Path(folder), runs_at=target.prefix)
        return next(read_conda_package(each, folder) for each in read_conda_records(folder) if each["name"] == name)
