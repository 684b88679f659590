"""Turn each build step into Dockerfile layers, for both the Docker engine and the exported Dockerfile."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

from envdoctor.engines.build import ACTIVATE, POST_LINK, SOURCES_VARIABLE, Resolvers, setup_command, shell_command
from envdoctor.engines.bytecode import COMPILE
from envdoctor.engines.docker.dockerfile import CONDA, Files, Layer, render
from envdoctor.matrix.recipe import DEFAULT_BASE, SYSTEM_PYTHON, EnvironmentSpec, FileRef
from envdoctor.packages.command import InstallCommand
from envdoctor.packages.conda import private_libraries
from envdoctor.packages.conda.installer import CondaPackage, CondaTarget
from envdoctor.util.fs import PARTIAL_PREFIX


class LayerSteps:
    """The `BuildSteps` that are the same for every Dockerfile. Subclasses add the apt and pip steps."""

    def __init__(self, resolvers: Resolvers, spec: EnvironmentSpec, target: CondaTarget) -> None:
        self.layers: list[Layer] = []
        self._resolvers = resolvers
        self._spec = spec
        self._target = target

    def add_layer(self, layer: Layer) -> None:
        """Add a layer on top of the others."""
        self.layers.append(layer)

    def add_system_python(self) -> None:
        """Add a layer that gives the base's python3 the name `python` too."""
        self.add_layer(Layer("python", render("layers/system_python.j2"), shell_command("", "naming python")))

    def add_conda(self, packages: list[CondaPackage]) -> None:
        """Add a layer that copies in a conda prefix, which is linked on this machine."""
        private = hides_python_libraries(self._spec)

        @contextmanager
        def link_prefix() -> Iterator[Mapping[str, Path]]:
            with tempfile.TemporaryDirectory(dir=self._resolvers.settings.cache, prefix=PARTIAL_PREFIX) as folder:
                self._resolvers.conda.link(packages, self._target, Path(folder), runs_at=CONDA)
                if private:
                    private_libraries.hide(Path(folder))
                yield {"conda": Path(folder)}

        text = render("layers/conda.j2", post_link=POST_LINK, packages_installed=packages, private=private)
        command = shell_command("", "a conda package's post-link script")
        self.add_layer(Layer("conda packages", text, command, packages, link_prefix))

    def add_sources(self, sources: dict[str, FileRef]) -> None:
        """Add a layer that copies in the sources."""
        # They are numbered in the build context, since COPY would expand a * or a $ in a name.
        numbered = {str(number): file for number, file in enumerate(sources.values())}
        text = render("layers/sources.j2", names=list(sources), variable=SOURCES_VARIABLE)
        identity = [file.content_id for file in sources.values()]
        files = _context_files(self._resolvers, numbered, "sources/")
        self.add_layer(Layer("sources", text, shell_command("", "copying sources"), identity, files))

    def add_dockerfile(self, fragment: str, sources: dict[str, FileRef]) -> None:
        """Add the user's fragment as a layer."""
        title = "the dockerfile fragment"
        files = _context_files(self._resolvers, sources, "")
        command = shell_command(fragment, title, self._spec)
        self.add_layer(Layer(title, fragment.strip(), command, files=files, fragment=True))

    def add_setup(self, title: str, script: str) -> None:
        """Add a layer that runs a setup command."""
        activate = ACTIVATE if self._spec.python or self._spec.conda else ""
        text = render("layers/setup.j2", activate=activate, script=script)
        self.add_layer(Layer(title, text, setup_command(script, self._spec)))

    def render_dockerfile(self, *, tools: bool) -> str:
        """Return the Dockerfile of all layers. With `tools`, it copies in uv and the certificates."""
        base = self._spec.base or DEFAULT_BASE
        return render("Dockerfile.j2", base=base, platform=self._spec.platform, layers=self.layers, tools=tools)


def hides_python_libraries(spec: EnvironmentSpec) -> bool:
    """Return whether wheels get the system's libraries, as a recipe that names its system wants.

    conda packages need the libraries of their prefix.
    """
    return bool(spec.base or spec.apt) and not spec.conda


def apt_layer(command: InstallCommand, pins: list[str]) -> Layer:
    """Return the layer that runs an apt command. It is rebuilt when the pins change."""
    return Layer("apt packages", render("layers/apt.j2", script=command.script), command, pins)


def pip_script(command: InstallCommand, python: str | None = None, *, installs: bool = True) -> str:
    """Return the script that runs a pip command inside an image. `python` is the recipe's key."""
    return render(
        "layers/pip.sh.j2",
        activate=ACTIVATE,
        script=command.script,
        files=command.files,
        system=python == SYSTEM_PYTHON,
        compile=COMPILE if installs else "",
    )


def pip_layer(resolvers: Resolvers, title: str, command: InstallCommand, python: str | None) -> Layer:
    """Return the layer that runs a pip command."""
    text = render("layers/pip.j2", script=pip_script(command, python), files=command.files)
    return Layer(title, text, command, command.sources, _context_files(resolvers, command.files, "packages/"))


def _context_files(resolvers: Resolvers, files: dict[str, FileRef], folder: str) -> Files:
    """Return a `Files` that puts the files under `folder` in the build context. They are fetched on use."""
    return lambda: nullcontext({folder + name: resolvers.files.path(file) for name, file in files.items()})
