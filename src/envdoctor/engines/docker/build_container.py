"""Containers that have what a build needs and an image must not keep: logins, certificates and package caches.

Docker's classic builder has no secret or cache mounts, so each RUN happens here and is committed.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envdoctor.engines.build import SYSTEM_PATH, BuildContext
from envdoctor.engines.cache_usage import cache_id
from envdoctor.engines.docker import tools_volume
from envdoctor.engines.docker.client import Client
from envdoctor.engines.docker.containers import OWNER, Containers
from envdoctor.evidence.model import StepResult
from envdoctor.packages import network
from envdoctor.packages.command import InstallCommand
from envdoctor.packages.pip.folder_index import folders_read_by
from envdoctor.packages.pip.installer import indexes_for
from envdoctor.supervisor.protocol import Request, Step

CACHE = "/.envdoctor-cache"
IMAGE_LABEL = "envdoctor.image"


class BuildContainer:
    def __init__(
        self, client: Client, containers: Containers, tools_volume: str, cache: Path, job: BuildContext
    ) -> None:
        self._client = client
        self._containers = containers
        self._tools_volume = tools_volume
        self._cache_volume = f"envdoctor-packages-{cache_id(cache)}"
        self._job = job

    def look(self, image: str, script: str) -> StepResult:
        """Run a script with the image's own variables and no others."""
        limits = {
            "network_mode": "none",
            "binds": [f"{self._tools_volume}:{tools_volume.MOUNT}:ro"],
            "auto_remove": True,
        }
        with self._containers.created(
            image, tools_volume.SUPERVISOR, limits=limits, network_disabled=True
        ) as container:
            return self._ask(container, script, _variables_of(self._config(image)), "/", progress=False)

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
        """With `keep`, a script that succeeds gives a new image."""
        config = self._config(image)
        indexes = indexes_for(self._job.spec)
        indexes = indexes if self._client.shares_this_disk else indexes.without_folders()
        variables = {
            "LANG": "C.UTF-8",
            **({"HOME": "/root"} if as_root or not config.get("User") else {}),
            **dict.fromkeys(network.CERTIFICATE_VARIABLES, tools_volume.CERTIFICATES),
            **network.proxy_variables(),
            **indexes.variables(),
            **_variables_of(config),
            **command.variables,
            "UV": f"{tools_volume.MOUNT}/bin/uv",
            "UV_CACHE_DIR": f"{CACHE}/uv",
            "UV_LINK_MODE": "copy",
            "PIP_NO_CACHE_DIR": "1",
        }
        if not self._client.api.volumes({"name": self._cache_volume})["Volumes"]:
            self._client.api.create_volume(self._cache_volume, labels={tools_volume.VOLUME_LABEL: "packages"})
        binds = [f"{self._tools_volume}:{tools_volume.MOUNT}:ro", f"{self._cache_volume}:{CACHE}"]
        folders = dict.fromkeys(folder for index in indexes.folders for folder in folders_read_by(index))
        binds += [f"{folder}:{folder}:ro" for folder in folders]
        # The host's network reaches what the host reaches: a proxy or an index on loopback, a VPN.
        limits = {"network_mode": "host", "binds": binds, "auto_remove": not keep}
        user = "0" if as_root and config.get("User") else None
        with self._containers.created(
            image, tools_volume.SUPERVISOR, limits=limits, inputs=inputs, user=user
        ) as container:
            observed = self._ask(container, script, variables, config.get("WorkingDir") or "/")
            return observed, self._commit(container, config) if keep and not observed.exit else None

    def _ask(
        self, container: str, script: str, variables: dict[str, str], folder: str, *, progress: bool = True
    ) -> StepResult:
        step: Step = {"script": script, "timeout": self._job.seconds_left, "progress": progress}
        request = Request(steps=[step], env=variables, scratch="/tmp", cwd=folder)
        [observed] = self._containers.ask(container, request, lambda line: self._job.progress(f"  {line}"))
        return self._job.spend(observed)

    def _commit(self, container: str, parent: dict[str, Any]) -> str:
        # The supervisor answers once all that it started has ended, so the files are at rest.
        changes = ['CMD ["bash"]', f'LABEL {OWNER}="" {IMAGE_LABEL}=1']
        changes += [f"USER {parent['User']}"] if parent.get("User") else []
        return str(self._client.api.commit(container, message=IMAGE_LABEL, changes=changes, pause=False)["Id"])

    def _config(self, image: str) -> dict[str, Any]:
        return dict(self._client.api.inspect_image(image)["Config"] or {})


def _variables_of(config: dict[str, Any]) -> dict[str, str]:
    return {"PATH": SYSTEM_PATH} | dict(entry.split("=", 1) for entry in config.get("Env") or () if "=" in entry)
