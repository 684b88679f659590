"""The layers of an environment, the most widely shared first."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

from envdoctor.engines.build import ACTIVATE, POST_LINK, SOURCES_VARIABLE, Resolvers, setup_command, shell_command
from envdoctor.engines.docker.dockerfile import CONDA, Files, Layer, render
from envdoctor.matrix.recipe import EnvironmentSpec, FileRef
from envdoctor.packages.command import InstallCommand
from envdoctor.packages.conda.installer import CondaPackage
from envdoctor.packages.conda.target import CondaTarget
from envdoctor.util.fs import PARTIAL_PREFIX


def apt_layer(command: InstallCommand, pins: list[str]) -> Layer:
    return Layer("apt packages", render("layers/apt.j2", script=command.script), command, pins)


def conda_layer(resolvers: Resolvers, packages: list[CondaPackage], target: CondaTarget) -> Layer:
    @contextmanager
    def linked() -> Iterator[Mapping[str, Path]]:
        with tempfile.TemporaryDirectory(dir=resolvers.settings.cache, prefix=PARTIAL_PREFIX) as folder:
            resolvers.conda.link(packages, target, Path(folder), runs_at=CONDA)
            yield {"conda": Path(folder)}

    text = render("layers/conda.j2", post_link=POST_LINK, packages_installed=packages)
    return Layer("conda packages", text, shell_command("", "a conda package's post-link script"), packages, linked)


def pip_script(command: InstallCommand) -> str:
    return render("layers/pip.sh.j2", activate=ACTIVATE, script=command.script, files=command.files)


def pip_layer(resolvers: Resolvers, title: str, command: InstallCommand) -> Layer:
    text = render("layers/pip.j2", script=pip_script(command), files=command.files)
    return Layer(title, text, command, files=_files(resolvers, command.files, "packages/"))


def later_layers(resolvers: Resolvers, spec: EnvironmentSpec, sources: dict[str, FileRef]) -> Iterator[Layer]:
    if sources or spec.setup or spec.dockerfile:
        # Numbered in the context, since COPY would read a * or a $ in a name.
        numbered = {str(number): file for number, file in enumerate(sources.values())}
        text = render("layers/sources.j2", names=list(sources), variable=SOURCES_VARIABLE)
        identity = [file.digest or file.sha256 or file.ref for file in sources.values()]
        yield Layer(
            "sources", text, shell_command("", "copying sources"), identity, _files(resolvers, numbered, "sources/")
        )
    if spec.dockerfile:
        command = shell_command("", "the dockerfile fragment")
        yield Layer(
            "the dockerfile fragment",
            spec.dockerfile.strip(),
            command,
            files=_files(resolvers, sources, ""),
            fragment=True,
        )
    for number, script in enumerate(spec.setup, 1):
        text = render("layers/setup.j2", activate=ACTIVATE if spec.python or spec.conda else "", script=script)
        yield Layer(f"setup {number} of {len(spec.setup)}", text, setup_command(script))


def _files(resolvers: Resolvers, files: dict[str, FileRef], folder: str) -> Files:
    return lambda: nullcontext({folder + name: resolvers.inputs.path(file) for name, file in files.items()})
