"""Build one layer on an image, unless the engine has it already."""

import re
import shlex
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import docker

from envdoctor.engines.build import BuildContext, Resolvers
from envdoctor.engines.cache_usage import record_use
from envdoctor.engines.docker.build_container import BuildContainer
from envdoctor.engines.docker.client import Client
from envdoctor.engines.docker.containers import create_archive
from envdoctor.engines.docker.dockerfile import Layer, parse_exec_form, parse_instructions
from envdoctor.engines.docker.images import LAYERS
from envdoctor.engines.docker.pull import pull_image, qualify_name, read_error
from envdoctor.errors import SetupError, Unavailable
from envdoctor.packages.debug_log import log_operation
from envdoctor.packages.outages import classify_failure
from envdoctor.util.file_lock import lock_path
from envdoctor.util.fs import content_hash

_DOCKERFILE = ".envdoctor.Dockerfile"


class LayerBuilder:
    """Builds layers, and tags each with a hash of its parent and its content."""

    def __init__(
        self, client: Client, build_container: BuildContainer, resolvers: Resolvers, context: BuildContext
    ) -> None:
        self._client = client
        self._build_container = build_container
        self._resolvers = resolvers
        self._context = context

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
        image = parent
        build_args: list[str] = []
        copies: dict[str, Path] = {}
        try:
            with layer.files() as files:
                for kind, group in groupby(
                    parse_instructions(layer.text), lambda entry: _classify_instruction(entry[0], layer)
                ):
                    entries = list(group)
                    if kind == "COPY":
                        copies = _map_copies(entries, files)
                    elif kind == "RUN":
                        for _, arguments in entries:
                            image = self._run(image, arguments, build_args, layer, copies)
                    elif not layer.fragment:
                        image = self._build_container.configure(image, [" ".join(entry) for entry in entries])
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
        result, built = self._build_container.run(
            image, script, layer.command, copies, keep=True, as_root=not layer.fragment
        )
        if built is None:
            raise layer.command.classify_failure(result.output)
        return built

    def _docker_build(self, image: str, lines: list[str], layer: Layer, files: Mapping[str, Path]) -> str:
        """Build the lines on `image` with Docker's own builder, and return the id of the new image."""
        if any(line.startswith("FROM ") for line in lines):
            raise SetupError("a dockerfile fragment cannot hold FROM; set the base key instead")
        for line in lines:
            self._prepare_download(line)
        log_operation("\n    ".join([f"Building {layer.title} on {image}:", *lines]))
        api = self._client.api
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as dockerfile:
            dockerfile.write("\n".join([f"FROM {image}", *lines]))
            dockerfile.flush()
            with (
                create_archive({**files, _DOCKERFILE: Path(dockerfile.name)}) as archive,
                api.allow(self._context.seconds_left),
            ):
                events = list(
                    api.build(
                        fileobj=archive,
                        platform=self._context.spec.platform,
                        custom_context=True,
                        dockerfile=_DOCKERFILE,
                        rm=True,
                        forcerm=True,
                        decode=True,
                    )
                )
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


def _classify_instruction(keyword: str, layer: Layer) -> str:
    """Return "RUN" or "COPY" for an instruction that envdoctor carries out itself, or else "other"."""
    if keyword == "RUN" or (keyword == "COPY" and not layer.fragment):
        return keyword
    return "other"


def _map_copies(instructions: list[tuple[str, str]], files: Mapping[str, Path]) -> dict[str, Path]:
    """Return the local path for the target of each COPY instruction."""
    copies = {}
    for _, arguments in instructions:
        words = parse_exec_form(arguments)
        if words:
            source, target = words
            copies[target] = files[source]
    return copies
