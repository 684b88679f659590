"""Run build steps in containers that have credentials, certificates and package caches.

An image must not keep these. Docker's classic builder has no secret or cache mounts, so each RUN happens here and is
then committed.
"""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envdoctor.engines.build import SYSTEM_PATH, BuildContext
from envdoctor.engines.bytecode import compile_variables
from envdoctor.engines.cache_usage import cache_id
from envdoctor.engines.docker import reach, tools_volume
from envdoctor.engines.docker.client import Client
from envdoctor.engines.docker.containers import Containers
from envdoctor.engines.docker.images import commit_container, copy_image
from envdoctor.evidence.model import StepResult
from envdoctor.packages.certificates import BUNDLE_VARIABLES
from envdoctor.packages.command import InstallCommand
from envdoctor.packages.pip.installer import read_environment_indexes
from envdoctor.packages.pip.settings import find_index_folders
from envdoctor.packages.proxies import proxy_variables
from envdoctor.supervisor.protocol import Request, Step

CACHE = "/.envdoctor-cache"


class BuildContainer:
    """Runs the scripts of one environment's build, each in a new container."""

    def __init__(
        self, client: Client, containers: Containers, tools_volume: str, cache: Path, context: BuildContext
    ) -> None:
        self._client = client
        self._containers = containers
        self._tools_volume = tools_volume
        self._cache_volume = f"envdoctor-packages-{cache_id(cache)}"
        self._context = context

    def run_offline(self, image: str, script: str) -> StepResult:
        """Run a script with no network, and with only the image's own variables."""
        host_options = {
            "network_mode": "none",
            "binds": [f"{self._tools_volume}:{tools_volume.MOUNT}:ro"],
            "auto_remove": True,
        }
        with self._containers.create(
            image, tools_volume.SUPERVISOR, host_options=host_options, network_disabled=True
        ) as container:
            return self._run_script(container, script, _image_variables(self._read_config(image)), "/", progress=False)

    def run(
        self,
        image: str,
        script: str,
        command: InstallCommand,
        inputs: Mapping[str, Path],
        *,
        keep: bool = False,
        as_root: bool = True,
    ) -> tuple[StepResult, str | None]:
        """Run a build script. Return its result and, if `keep` is set and it succeeded, the id of a new image."""
        config = self._read_config(image)
        indexes = read_environment_indexes(self._context.spec)
        folders = indexes.folders
        if not self._client.is_local:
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
        if not self._client.api.volumes({"name": self._cache_volume})["Volumes"]:
            self._client.api.create_volume(self._cache_volume, labels={tools_volume.VOLUME_LABEL: "packages"})
        binds = [f"{self._tools_volume}:{tools_volume.MOUNT}:ro", f"{self._cache_volume}:{CACHE}"]
        for index in indexes.folders:
            for folder in find_index_folders(index):
                bind = f"{folder}:{folder}:ro"
                if bind not in binds:
                    binds.append(bind)
        host_options = {"network_mode": self._client.build_network, "binds": binds, "auto_remove": not keep}
        user = "0" if as_root and config.get("User") else None
        with self._containers.create(
            image, tools_volume.SUPERVISOR, host_options=host_options, inputs=inputs, user=user
        ) as container:
            result = self._run_script(container, script, variables, config.get("WorkingDir") or "/")
            if keep and not result.exit:
                return result, self._commit(container, config)

        def succeeds(check: str) -> bool:
            with self._containers.create(image, tools_volume.SUPERVISOR, host_options=host_options, user=user) as other:
                return not self._run_script(other, check, variables, "/", progress=False).exit

        if result.exit and not self._client.shares_this_machine:
            reach.check_reach(result.output, variables.values(), folders, succeeds)
        return result, None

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
        return copy_image(self._client, self._containers, image, changes)

    def _run_script(
        self, container: str, script: str, variables: dict[str, str], folder: str, *, progress: bool = True
    ) -> StepResult:
        step: Step = {
            "script": script,
            "timeout": self._context.seconds_left,
            "progress": progress,
            "list_packages": True,
        }
        request = Request(steps=[step], env=variables, scratch="/tmp", cwd=folder, own_home=True)
        [result] = self._containers.send(container, request, lambda line: self._context.progress(f"  {line}"))
        return self._context.record_step(result)

    def _commit(self, container: str, parent: dict[str, Any]) -> str:
        """Save the container as an image, and return its id."""
        changes = [f"USER {parent['User']}"] if parent.get("User") else []
        # The supervisor replies only after all its processes have ended.
        with self._client.api.allow(self._context.seconds_left):
            return commit_container(self._client, container, changes)

    def _read_config(self, image: str) -> dict[str, Any]:
        return dict(self._client.inspect_image(image)["Config"])


def _image_variables(config: dict[str, Any]) -> dict[str, str]:
    variables = {"PATH": SYSTEM_PATH}
    for entry in config.get("Env") or ():
        name, equals, value = entry.partition("=")
        if equals:
            variables[name] = value
    return variables
