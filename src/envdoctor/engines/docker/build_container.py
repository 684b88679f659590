"""Run build steps in containers that have credentials, certificates and package caches.

An image must not keep these. Docker's classic builder has no secret or cache mounts, so each RUN happens here and is
then committed.
"""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envdoctor.engines.build import SYSTEM_PATH, BuildContext, Resolvers, compile_variables
from envdoctor.engines.cache import cache_id
from envdoctor.engines.docker import checks, tools_volume
from envdoctor.engines.docker.containers import Containers
from envdoctor.engines.docker.dockerfile import PACKAGES
from envdoctor.evidence.model import StepResult
from envdoctor.packages.certificates import BUNDLE_VARIABLES
from envdoctor.packages.command import InstallCommand
from envdoctor.packages.pip.installer import read_environment_indexes
from envdoctor.packages.pip.settings import find_index_folders
from envdoctor.packages.proxies import proxy_variables
from envdoctor.supervisor.protocol import Request

CACHE = "/.envdoctor-cache"


class BuildContainer:
    """Runs the scripts of one environment's build, each in a new container."""

    def __init__(self, containers: Containers, tools_volume: str, resolvers: Resolvers, context: BuildContext) -> None:
        self.client = containers.client
        self.resolvers = resolvers
        self.context = context
        self._tools_volume = tools_volume
        self.containers = containers
        self._cache_volume = f"envdoctor-packages-{cache_id(resolvers.settings.cache)}"

    def run_offline(self, image: str, script: str) -> StepResult:
        """Run a script with no network, and with only the image's own variables."""
        host = {"binds": [f"{self._tools_volume}:{tools_volume.MOUNT}:ro"], "auto_remove": True}
        with self.containers.create(image, tools_volume.SUPERVISOR, host, network_disabled=True) as container:
            return self._run_script(container, script, _image_variables(self._read_config(image)), "/", progress=False)

    def try_out(self, image: str, script: str, command: InstallCommand) -> StepResult:
        """Run a command's script with its prelude and its files, and discard what it changes."""
        return self._run(image, command.prelude + script, command, self.locate_files(command), keep=False)[0]

    def change(
        self, image: str, script: str, command: InstallCommand, inputs: Mapping[str, Path], *, as_root: bool = True
    ) -> tuple[StepResult, str]:
        """Run a script, and return its result and the id of the new image. Raise SetupError if it fails."""
        result, changed = self._run(image, script, command, inputs, keep=True, as_root=as_root)
        if changed is None:
            raise command.classify_failure(result.output)
        return result, changed

    def locate_files(self, command: InstallCommand) -> dict[str, Path]:
        """Return the local path of each file of a pip command, by its path in the container."""
        return {f"{PACKAGES}/{name}": self.resolvers.files.path(file) for name, file in command.files.items()}

    def configure(self, image: str, instructions: list[str]) -> str:
        """Apply envdoctor's own ENV and WORKDIR instructions, and return the id of the new image."""
        path = _image_variables(self._read_config(image))["PATH"]
        changes = []
        for instruction in instructions:
            keyword, *arguments = instruction.split()
            # Podman expands no variables in a commit, and takes one assignment at a time.
            for argument in arguments:
                if argument.startswith("PATH="):
                    path = argument.removeprefix("PATH=").replace("$PATH", path)
                    changes.append(f"ENV PATH={shlex.quote(path)}")
                else:
                    changes.append(f"{keyword} {argument}")
        return self.containers.copy_image(image, changes)

    def _run(
        self,
        image: str,
        script: str,
        command: InstallCommand,
        inputs: Mapping[str, Path],
        *,
        keep: bool,
        as_root: bool = True,
    ) -> tuple[StepResult, str | None]:
        config = self._read_config(image)
        indexes = read_environment_indexes(self.context.spec)
        folders = indexes.folders
        if not self.client.is_local:
            indexes = indexes.without_folders()
        variables = {
            "LANG": "C.UTF-8",
            **dict.fromkeys(BUNDLE_VARIABLES, tools_volume.CERTIFICATES),
            **proxy_variables(),
            **indexes.variables(),
            **_image_variables(config),
            **command.variables,
            **compile_variables(f"{CACHE}/bytecode"),
            "UV": f"{tools_volume.MOUNT}/bin/uv",
            "UV_CACHE_DIR": f"{CACHE}/uv",
            "UV_LINK_MODE": "copy",
            "PIP_NO_CACHE_DIR": "1",
        }
        if not self.client.api.volumes({"name": self._cache_volume})["Volumes"]:
            self.client.api.create_volume(self._cache_volume, labels={tools_volume.VOLUME_LABEL: "packages"})
        binds = [f"{self._tools_volume}:{tools_volume.MOUNT}:ro", f"{self._cache_volume}:{CACHE}"]
        shared = {folder for index in indexes.folders for folder in find_index_folders(index)}
        binds += [f"{folder}:{folder}:ro" for folder in sorted(shared)]
        host_options = {"network_mode": self.client.build_network, "binds": binds, "auto_remove": not keep}
        user = "0" if as_root and config.get("User") else None
        with self.containers.create(image, tools_volume.SUPERVISOR, host_options, inputs, user=user) as container:
            result = self._run_script(container, script, variables, config.get("WorkingDir") or "/")
            if keep and not result.exit:
                return result, self._commit(container, config)

        def succeeds(check: str) -> bool:
            with self.containers.create(image, tools_volume.SUPERVISOR, host_options, user=user) as other:
                return not self._run_script(other, check, variables, "/", progress=False).exit

        if result.exit and not self.client.shares_this_machine:
            checks.check_reach(result.output, variables.values(), folders, succeeds)
        return result, None

    def _run_script(
        self, container: str, script: str, variables: dict[str, str], folder: str, *, progress: bool = True
    ) -> StepResult:
        steps = [self.context.make_step(script, progress)]
        request = Request(steps=steps, env=variables, scratch="/tmp", cwd=folder, own_home=True)
        return self.context.record_step(self.containers.send(container, request, self.context.show_output))

    def _commit(self, container: str, parent: dict[str, Any]) -> str:
        """Save the container as an image, and return its id."""
        changes = [f"USER {parent['User']}"] if parent.get("User") else []
        # The supervisor replies only after all its processes have ended.
        with self.client.api.allow(self.context.seconds_left):
            return self.containers.commit(container, changes)

    def _read_config(self, image: str) -> dict[str, Any]:
        return dict(self.client.inspect_image(image)["Config"])


def _image_variables(config: dict[str, Any]) -> dict[str, str]:
    return {"PATH": SYSTEM_PATH} | dict(entry.split("=", 1) for entry in config.get("Env") or () if "=" in entry)
