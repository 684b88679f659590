"""Get a release that no real environment has, as files in a folder of its own."""

import os
import shutil
import tempfile
import threading
from collections import defaultdict
from pathlib import Path

from envdoctor.doctor.mixer import Mixer
from envdoctor.doctor.real.contents import Installed, read_conda_package, read_pip_folder
from envdoctor.doctor.real.environment import Environment
from envdoctor.doctor.real.sides import RealSides
from envdoctor.doctor.sides.uv import run_uv_pip
from envdoctor.engines.build import Resolvers
from envdoctor.errors import SetupError, Unavailable, Uninstallable
from envdoctor.packages.conda.installer import host_target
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
                folder = os.path.realpath(tempfile.mkdtemp(dir=self._scratch))
                try:
                    if source in self._outages:
                        raise self._outages[source]
                    fetch = self._fetch_pip if key.kind == "pip" else self._fetch_conda
                    self._fetched[name] = fetch(key.name, version, environment, folder)
                except SetupError as error:
                    self._fetched[name] = error
                    if isinstance(error, Unavailable):
                        self._outages[source] = error
        found = self._fetched[name]
        if isinstance(found, SetupError):
            raise found
        return found

    def solve(self, key: Key, version: str, environment: Environment) -> dict[str, str]:
        """Return versions of the conda packages that one release needs."""
        solved = self._resolvers.conda.solve(host_target(), [f"{key.name} =={version} *"], python=environment.minor)
        return {package.name: package.version for package in solved}

    def _fetch_pip(self, name: str, version: str, environment: Environment, folder: str) -> Installed:
        self._refuse_unavailable("pip", name, version)
        if not environment.python:
            raise Uninstallable(f"{environment.label} has no Python to install {name} for")
        pin = self._mixer.find_pin(name, version)
        requirement = pin.requirement if isinstance(pin, PrivatePin) else str(pin)
        project = requirement.partition(" @ ")[2]
        if os.path.isdir(project):  # building it would write into it
            requirement = shutil.copytree(project, f"{folder}.source", symlinks=True)
        options = ["--target", folder, "--no-deps", f"--link-mode={self._link_mode}"]
        # A build can take an hour and then fail, and one for an image would be for this machine.
        holders = [side for side in self._mixer.sides.values() if (side.pip or {}).get(name) == version]
        if environment.root or not (
            project or any(f"{side.python}.".startswith(f"{environment.minor}.") for side in holders)
        ):
            options.append("--only-binary=:all:")
        run_uv_pip(
            ["install", "-r", "-", *options, *["--python-platform", self._image_platform] * bool(environment.root)],
            [requirement],
            environment.python,
            self._resolvers.settings,
            interpreter=None if environment.root else environment.interpreter,
            index=pin.index if isinstance(pin, PrivatePin) else None,
        )
        return read_pip_folder(folder)[0]

    def _fetch_conda(self, name: str, version: str, environment: Environment, folder: str) -> Installed:
        self._refuse_unavailable("conda", name, version)
        conda = self._resolvers.conda
        builds = [
            side.conda_builds.get(name)
            for side in self._mixer.sides.values()
            if (side.conda or {}).get(name) == version
        ]
        try:
            solved = conda.solve(
                host_target(), [f"{name} =={version} {[*builds, None][0] or '*'}"], python=environment.minor
            )
        except Uninstallable:
            solved = conda.solve(host_target(), [f"{name} =={version} *"], python=environment.minor)
        wanted = [package for package in solved if package.name == name]
        # Python says where the files of a noarch package go.
        wanted += [package for package in solved if package.name == "python" and wanted[0].noarch == "python"]
        conda.link(wanted, host_target(), Path(folder), runs_at=environment.prefix)
        return next(read_conda_package(each, folder) for each in read_conda_records(folder) if each["name"] == name)

    def _refuse_unavailable(self, kind: str, name: str, version: str) -> None:
        holders = [side for side in self._mixer.sides.values() if (getattr(side, kind) or {}).get(name) == version]
        if holders and all(name in side.unavailable for side in holders):
            raise Uninstallable(holders[0].unavailable[name])
        if any(name in side.editable for side in self._mixer.sides.values()):
            raise Uninstallable("it is a project, and is never taken from an index")
