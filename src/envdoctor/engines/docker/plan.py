"""The layers of an environment, the most widely shared first."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

from envdoctor.disk import PARTIAL
from envdoctor.engines.docker.dockerfile import CONDA, Files, Layer, render
from envdoctor.engines.making import ACTIVATE, POST_LINK, SOURCES_VARIABLE, Supplies, setup_command, shell_command
from envdoctor.matrix.recipe import EnvironmentSpec, FileRef
from envdoctor.packages.conda import Package, Target
from envdoctor.packages.pip import Command


def apt_layer(command: Command, pins: list[str]) -> Layer:
    return Layer("apt packages", render("layers/apt.j2", script=command.script), command, pins)


def conda_layer(supplies: Supplies, packages: list[Package], target: Target) -> Layer:
    @contextmanager
    def linked() -> Iterator[Mapping[str, Path]]:
        with tempfile.TemporaryDirectory(dir=supplies.settings.cache, prefix=PARTIAL) as folder:
            supplies.conda.link(packages, target, Path(folder), runs_at=CONDA)
            yield {"conda": Path(folder)}

    text = render("layers/conda.j2", post_link=POST_LINK, packages_installed=packages)
    return Layer("conda packages", text, shell_command("", "a conda package's post-link script"), packages, linked)


def pip_script(command: Command) -> str:
    return render("layers/pip.sh.j2", activate=ACTIVATE, script=command.script, files=command.files)


def pip_layer(supplies: Supplies, title: str, command: Command) -> Layer:
    text = render("layers/pip.j2", script=pip_script(command), files=command.files)
    return Layer(title, text, command, files=_files(supplies, command.files, "packages/"))


def later_layers(supplies: Supplies, spec: EnvironmentSpec, sources: dict[str, FileRef]) -> Iterator[Layer]:
    if sources or spec.setup or spec.dockerfile:
        # Numbered in the context, since COPY would read a * or a $ in a name.
        numbered = {str(number): file for number, file in enumerate(sources.values())}
        text = render("layers/sources.j2", names=list(sources), variable=SOURCES_VARIABLE)
        identity = [file.digest or file.sha256 or file.ref for file in sources.values()]
        yield Layer(
            "sources", text, shell_command("", "copying sources"), identity, _files(supplies, numbered, "sources/")
        )
    if spec.dockerfile:
        command = shell_command("", "the dockerfile fragment")
        yield Layer(
            "the dockerfile fragment",
            spec.dockerfile.strip(),
            command,
            files=_files(supplies, sources, ""),
            fragment=True,
        )
    for number, script in enumerate(spec.setup, 1):
        text = render("layers/setup.j2", activate=ACTIVATE if spec.python or spec.conda else "", script=script)
        yield Layer(f"setup {number} of {len(spec.setup)}", text, setup_command(script))


def _files(supplies: Supplies, files: dict[str, FileRef], folder: str) -> Files:
    return lambda: nullcontext({folder + name: supplies.inputs.path(file) for name, file in files.items()})
