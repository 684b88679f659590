"""Build one layer on an image, in containers that have credentials, certificates and package caches.

An image must not keep these. Docker's classic builder has no secret or cache mounts, so each RUN happens in a container
that is then committed.
"""

import json
import re
import shlex
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import docker
from msgspec import Struct

from envdoctor.engines.cache import cache_id, record_use
from envdoctor.engines.common import SYSTEM_PATH, BuildContext, Resolvers, compile_variables
from envdoctor.engines.docker import checks, tools_volume
from envdoctor.engines.docker.containers import LAYERS, Containers, create_archive
from envdoctor.engines.docker.dockerfile import PACKAGES, parse_exec_form, parse_instructions
from envdoctor.engines.docker.pull import pull_image, qualify_name, read_error
from envdoctor.errors import SetupError, Unavailable
from envdoctor.evidence.model import StepResult
from envdoctor.packages.network_settings import BUNDLE_VARIABLES, proxy_variables
from envdoctor.packages.outages import InstallCommand, classify_failure
from envdoctor.packages.pip.installer import read_environment_indexes
from envdoctor.packages.pip.settings import find_index_folders
from envdoctor.packages.programs import log_operation
from envdoctor.supervisor.protocol import Request
from envdoctor.util.fs import content_hash, lock_path

CACHE = "/.envdoctor-cache"
_DOCKERFILE = ".envdoctor.Dockerfile"
# Prepares a layer's files. It maps each name in the build context to a path on this machine.
Files = Callable[[], AbstractContextManager[Mapping[str, Path]]]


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


class Layer(Struct, frozen=True):
    """One part of a Dockerfile, which is built and cached as one image.

    `identity` is whatever else decides its content, besides its text. `command` supplies the settings for its RUN
    instructions, and explains their failures.
    """

    title: str
    text: str
    command: InstallCommand
    identity: object = None
    files: Files = lambda: nullcontext({})
    # Written by the user: it runs as the image's user, and COPY has Docker's own meaning.
    fragment: bool = False


class LayerBuilder:
    """Builds layers, and tags each with a hash of its parent and its content."""

    def __init__(self, container: BuildContainer) -> None:
        self._container = container
        self._client, self._resolvers, self._context = container.client, container.resolvers, container.context

    def get_or_build(self, parent: str, layer: Layer) -> str:
        """Return the id of the image that is `parent` plus `layer`. Environments with the same layers share it."""
        key = content_hash(parent, layer.text, layer.identity)
        cache = self._resolvers.settings.cache
        image = self._client.image(f"{LAYERS}:{key}")
        if not image:
            with lock_path(cache / "layers" / key):
                if not self._client.image(f"{LAYERS}:{key}"):
                    built = self._resolvers.resolutions.build_unless_refused(key, lambda: self._build(parent, layer))
                    self._client.api.tag(built, LAYERS, key)
            image = self._client.inspect_image(f"{LAYERS}:{key}")
        record_use(cache, key)
        return str(image["Id"])

    def _build(self, parent: str, layer: Layer) -> str:
        """Carry out the layer's instructions. Only a fragment's need the engine's builder, and RUN never does."""
        self._context.progress(f"building {layer.title}")
        own = ["RUN"] if layer.fragment else ["RUN", "COPY"]
        image = parent
        build_args: list[str] = []
        copies: dict[str, Path] = {}
        try:
            with layer.files() as files:
                instructions = parse_instructions(layer.text)
                for kind, group in groupby(instructions, lambda entry: entry[0] if entry[0] in own else "other"):
                    entries = list(group)
                    if kind == "COPY":
                        pairs = [json.loads(arguments) for _, arguments in entries]
                        copies = {target: files[source] for source, target in pairs}
                    elif kind == "RUN":
                        for _, arguments in entries:
                            image = self._run(image, arguments, build_args, layer, copies)
                    elif not layer.fragment:
                        image = self._container.configure(image, [" ".join(entry) for entry in entries])
                    else:
                        lines = [f"ARG {argument}" for argument in build_args]
                        lines += [" ".join(entry) for entry in entries]
                        image = self._docker_build(image, lines, layer, files)
                        build_args += [argument for keyword, argument in entries if keyword == "ARG"]
        except SetupError:
            if image != parent:
                with suppress(docker.errors.APIError):
                    self._client.api.remove_image(image)
            raise
        return image

    def _run(self, image: str, arguments: str, build_args: list[str], layer: Layer, copies: Mapping[str, Path]) -> str:
        """Carry out one RUN instruction, and return the id of the new image."""
        words = parse_exec_form(arguments)
        if not layer.fragment and words:
            script = layer.command.prelude + words[-1]
        elif arguments.startswith("--"):
            raise SetupError(
                f"RUN {arguments.split()[0]} needs BuildKit; a dockerfile fragment has classic instructions only"
            )
        else:
            shell = self._client.inspect_image(image)["Config"].get("Shell") or ["/bin/sh", "-c"]
            defaults = "".join(f"export {argument}\n" for argument in build_args)
            script = f"{defaults}exec {shlex.join(words or [*shell, arguments])}"
        return self._container.change(image, script, layer.command, copies, as_root=not layer.fragment)[1]

    def _docker_build(self, image: str, lines: list[str], layer: Layer, files: Mapping[str, Path]) -> str:
        """Build the lines on `image` with Docker's own builder, and return the id of the new image."""
        if any(line.startswith("FROM ") for line in lines):
            raise SetupError("a dockerfile fragment cannot hold FROM; set the base key instead")
        for line in lines:
            self._prepare_download(line)
        log_operation("\n    ".join([f"Building {layer.title} on {image}:", *lines]))
        api = self._client.api
        build = partial(api.build, platform=self._context.spec.platform, dockerfile=_DOCKERFILE, rm=True, forcerm=True)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as dockerfile, api.allow(self._context.seconds_left):
            dockerfile.write("\n".join([f"FROM {image}", *lines]))
            dockerfile.flush()
            with create_archive({**files, _DOCKERFILE: Path(dockerfile.name)}) as archive:
                events = list(build(fileobj=archive, custom_context=True, decode=True))
        output = "".join(event.get("stream") or read_error(event) for event in events)
        built = [event["aux"]["ID"] for event in events if "ID" in event.get("aux", ())]
        failed = any(map(read_error, events))
        if failed and "context canceled" not in output:
            raise layer.command.classify_failure(output)
        if failed or not built:
            raise classify_failure(output, SetupError(f"the engine did not finish building {layer.title}"))
        return str(built[-1])

    def _prepare_download(self, line: str) -> None:
        """Pull the image that an instruction copies from. Raise Unavailable for any download that is turned off."""
        source = re.match(r"COPY .*?--from=(\S+)", line)
        missing = source[1] if source and not self._client.image(source[1]) else None
        if self._resolvers.settings.no_download and (missing or (line.startswith("ADD ") and "://" in line)):
            raise Unavailable(
                "the dockerfile fragment downloads something, and downloads are turned off (--no-download)"
            )
        if missing:
            platform = self._context.spec.platform or self._client.platform
            pull_image(self._client, qualify_name(missing), platform, self._context.seconds_left, "image")
