"""Build one layer on an image, unless the engine has it already."""

import json
import re
import shlex
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from itertools import groupby
from pathlib import Path

import docker
from msgspec import Struct

from envdoctor.engines.cache import record_use
from envdoctor.engines.docker.build_container import BuildContainer
from envdoctor.engines.docker.containers import LAYERS, create_archive
from envdoctor.engines.docker.dockerfile import parse_exec_form, parse_instructions
from envdoctor.engines.docker.pull import pull_image, qualify_name, read_error
from envdoctor.errors import SetupError, Unavailable
from envdoctor.packages.command import InstallCommand
from envdoctor.packages.debug_log import log_operation
from envdoctor.packages.outages import classify_failure
from envdoctor.util.file_lock import lock_path
from envdoctor.util.fs import content_hash

_DOCKERFILE = ".envdoctor.Dockerfile"
# Prepares a layer's files. It maps each name in the build context to a path on this machine.
Files = Callable[[], AbstractContextManager[Mapping[str, Path]]]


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
