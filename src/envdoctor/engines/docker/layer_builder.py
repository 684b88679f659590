"""Build one layer on an image, unless the engine has it already."""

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
from envdoctor.engines.docker.containers import archive_of
from envdoctor.engines.docker.dockerfile import Layer, exec_form, instructions
from envdoctor.errors import SetupError, Unavailable
from envdoctor.packages.outages import classify_failure
from envdoctor.util.file_lock import lock_path
from envdoctor.util.fs import content_hash

LAYERS = "localhost/envdoctor/layer"
_DOCKERFILE = ".envdoctor.Dockerfile"


class LayerBuilder:
    def __init__(
        self, client: Client, build_container: BuildContainer, resolvers: Resolvers, job: BuildContext
    ) -> None:
        self._client = client
        self._build_container = build_container
        self._resolvers = resolvers
        self._job = job

    def on(self, parent: str, layer: Layer) -> str:
        """The id of the image. Environments that agree up to this layer share it."""
        key = content_hash(parent, layer.text, layer.identity)
        cache = self._resolvers.settings.cache
        if not (image := self._client.image(f"{LAYERS}:{key}")):
            with lock_path(cache / "layers" / key):
                if not self._client.image(f"{LAYERS}:{key}"):
                    built = self._resolvers.answers.build_unless_refused(key, lambda: self._build(parent, layer))
                    self._client.api.tag(built, LAYERS, key)
            image = self._client.api.inspect_image(f"{LAYERS}:{key}")
        record_use(cache, key)
        return str(image["Id"])

    def _build(self, parent: str, layer: Layer) -> str:
        self._job.progress(f"building {layer.title}")
        image = parent
        declared: list[str] = []
        copies: dict[str, Path] = {}
        try:
            with layer.files() as files:
                for kind, group in groupby(instructions(layer.text), lambda entry: _kind(entry[0], layer)):
                    entries = list(group)
                    if kind == "COPY":
                        copies = {words[1]: files[words[0]] for _, text in entries if (words := exec_form(text))}
                    elif kind == "RUN":
                        for _, arguments in entries:
                            image = self._run(image, arguments, declared, layer, copies)
                    else:
                        lines = [*(f"ARG {argument}" for argument in declared), *map(" ".join, entries)]
                        image = self._docker_build(image, lines, layer, files if layer.fragment else {})
                        declared += [argument for keyword, argument in entries if keyword == "ARG"]
        except SetupError:
            if image != parent:
                with suppress(docker.errors.APIError):
                    self._client.api.remove_image(image)
            raise
        return image

    def _run(self, image: str, arguments: str, declared: list[str], layer: Layer, copies: Mapping[str, Path]) -> str:
        words = exec_form(arguments)
        if not layer.fragment and words:
            script = layer.command.prelude + words[-1]
        elif arguments.startswith("--"):
            raise SetupError(
                f"RUN {arguments.split()[0]} needs BuildKit; a dockerfile fragment has classic instructions only"
            )
        else:
            shell = self._client.api.inspect_image(image)["Config"].get("Shell") or ["/bin/sh", "-c"]
            defaults = "".join(f"export {argument}\n" for argument in declared)
            script = f"{defaults}exec {shlex.join(words or [*shell, arguments])}"
        observed, built = self._build_container.run(
            image, script, layer.command, copies, keep=True, as_root=not layer.fragment
        )
        if built is None:
            raise layer.command.explain(observed.output)
        return built

    def _docker_build(self, image: str, lines: list[str], layer: Layer, files: Mapping[str, Path]) -> str:
        if any(line.startswith("FROM ") for line in lines):
            raise SetupError("a dockerfile fragment cannot hold FROM; set the base key instead")
        if self._resolvers.settings.no_download and any(_downloads(line) for line in lines):
            raise Unavailable(
                "the dockerfile fragment downloads something, and downloads are turned off (--no-download)"
            )
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as dockerfile:
            dockerfile.write("\n".join([f"FROM {image}", *lines]))
            dockerfile.flush()
            with archive_of({**files, _DOCKERFILE: Path(dockerfile.name)}) as context:
                events = list(
                    self._client.api.build(
                        fileobj=context, custom_context=True, dockerfile=_DOCKERFILE, rm=True, forcerm=True, decode=True
                    )
                )
        output = "".join(event.get("stream") or event.get("error", "") for event in events)
        built = [event["aux"]["ID"] for event in events if "ID" in event.get("aux", ())]
        failed = any("error" in event for event in events)
        if failed and layer.fragment and "context canceled" not in output:
            raise layer.command.explain(output)
        if failed or not built:
            raise classify_failure(output, SetupError(f"the engine did not finish building {layer.title}"))
        return str(built[-1])


def _kind(keyword: str, layer: Layer) -> str:
    return keyword if keyword == "RUN" or (keyword == "COPY" and not layer.fragment) else "other"


def _downloads(line: str) -> bool:
    return (line.startswith("ADD ") and "://" in line) or (line.startswith("COPY ") and "--from=" in line)
