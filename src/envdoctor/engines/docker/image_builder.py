"""Build an environment as an image. Each layer is resolved inside the image below it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from envdoctor.engines import inventory
from envdoctor.engines.common import (
    ACTIVATE,
    COMPILE,
    POST_LINK,
    SOURCES_VARIABLE,
    BuiltEnvironment,
    conda_versions,
    post_link_command,
    setup_command,
    shell_command,
)
from envdoctor.engines.docker.bases import Base
from envdoctor.engines.docker.dockerfile import CONDA, hides_python_libraries, render, render_pip_script
from envdoctor.engines.docker.layers import CACHE, BuildContainer, Files, Layer, LayerBuilder
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import DEFAULT_BASE, SYSTEM_PYTHON, FileRef
from envdoctor.packages.apt import installer as apt
from envdoctor.packages.apt.settings import DPKG_QUERY_SCRIPT
from envdoctor.packages.conda import private_libraries
from envdoctor.packages.conda.installer import CondaPackage, linux_target
from envdoctor.packages.outages import InstallCommand
from envdoctor.packages.pip.installer import PipInstaller, PipResolution
from envdoctor.util.fs import content_hash, lock_path
from envdoctor.util.platforms import platform_name


class ImageBuilder:
    """Builds one environment. Each layer is built as soon as it is added, unless it is cached."""

    def __init__(self, container: BuildContainer, base: Base) -> None:
        self._container = container
        self._resolvers, self._spec = container.resolvers, container.context.spec
        self._base = base
        self._target = linux_target(base.machine, base.glibc)
        self._image = base.id
        self._layers: list[Layer] = []

    def build(self, sources: dict[str, FileRef]) -> BuiltEnvironment:
        """Build all layers, and read the lock from the finished image.

        The parts that most environments share come first, so that they are built only once.
        """
        base, spec = self._base, self._spec
        packages = self._resolvers.solve_conda(spec, self._target)
        if spec.apt:
            apt.install_from_any(partial(self._add_apt, spec.apt))
        if spec.python == SYSTEM_PYTHON:
            self._add_system_python()
        if packages:
            self._add_conda(packages)
        resolution = self._add_pip(packages) if spec.pip else PipResolution()
        # The later steps run in the sources folder, so it is needed even when it is empty.
        if sources or spec.dockerfile or spec.setup:
            self._add_sources(sources)
        if spec.dockerfile:
            self._add_fragment(spec.dockerfile, sources)
        for number, script in enumerate(spec.setup, 1):
            text = render("layers/setup.j2", activate=ACTIVATE if spec.python or spec.conda else "", script=script)
            self._add_layer(Layer(f"setup {number} of {len(spec.setup)}", text, setup_command(script, spec)))

        found = self._take_inventory()
        lock = inventory.make_lock(found, packages, resolution, sources)
        lock = replace(lock, base=base.id, base_made_locally=base.made_locally, apt=self._select_apt(found.apt))
        text = render("Dockerfile.j2", base=spec.base or DEFAULT_BASE, platform=spec.platform, layers=self._layers)
        return BuiltEnvironment(self._image, lock, found.variables, platform_name("linux", base.machine), text)

    def _add_layer(self, layer: Layer) -> None:
        self._image = LayerBuilder(self._container).get_or_build(self._image, layer)
        self._layers.append(layer)

    def _add_apt(self, packages: tuple[str, ...], mirrors: str) -> None:
        """Add the layer of some apt packages. It is rebuilt when their pins change."""
        key = content_hash(self._base.id, mirrors)
        folder = f"{CACHE}/apt/{key}"

        def resolve() -> list[str]:
            self._container.context.progress("resolving apt packages")
            command = apt.simulate_command(packages, folder, mirrors)
            result = self._container.try_out(self._image, command.script, command)
            if result.exit:
                raise command.classify_failure(result.output)
            return apt.parse_simulated_pins(result.output)

        # apt does not wait for another apt to unlock the lists and archives that they share.
        with lock_path(self._resolvers.settings.cache / "bases" / f"apt-{key}"):
            pins = self._resolvers.resolutions.get_or_compute(("apt", key, self._image, packages), list[str], resolve)
            command = apt.install_command(packages, folder, mirrors)
            self._add_layer(Layer("apt packages", render("layers/apt.j2", script=command.script), command, pins))

    def _add_system_python(self) -> None:
        """Give the image's python3 the name `python` too, and install the distribution's if it has none."""

        def has_python() -> bool:
            return not self._container.run_offline(self._image, "command -v python3").exit

        if not self._resolvers.resolutions.get_or_compute(("python3", self._image), bool, has_python, forever=True):
            apt.install_from_any(partial(self._add_apt, ("python3",)))
        self._add_layer(Layer("python", render("layers/system_python.j2"), shell_command("", "naming python")))

    def _add_conda(self, packages: list[CondaPackage]) -> None:
        """Add a layer that copies in a conda prefix, which is linked on this machine."""
        private = hides_python_libraries(self._spec)

        @contextmanager
        def link_prefix() -> Iterator[Mapping[str, Path]]:
            with self._resolvers.link_for_container(packages, self._target, CONDA) as folder:
                if private:
                    private_libraries.hide(folder)
                yield {"conda": folder}

        text = render("layers/conda.j2", post_link=POST_LINK, packages_installed=packages, private=private)
        self._add_layer(Layer("conda packages", text, post_link_command(), packages, link_prefix))

    def _add_pip(self, conda_packages: list[CondaPackage]) -> PipResolution:
        """Resolve the pip packages inside the current image, and add the layers that install them."""
        python = self._spec.python

        def run(command: InstallCommand) -> StepResult:
            script = render_pip_script(command.script, python, command.files)
            return self._container.try_out(self._image, script, command)

        pip = PipInstaller(self._spec, self._image, conda_versions(self._spec, conda_packages))
        resolution = pip.resolve(self._resolvers.resolutions, run, refresh=self._resolvers.settings.refresh)
        for title, command in pip.commands(resolution, layered=True).items():
            script = render_pip_script(command.script, python, command.files, then=COMPILE)
            text = render("layers/pip.j2", script=script, files=command.files)
            self._add_layer(Layer(title, text, command, command.sources, self._offer(command.files, "packages/")))
        return resolution

    def _add_sources(self, sources: dict[str, FileRef]) -> None:
        # They are numbered in the build context, since COPY would expand a * or a $ in a name.
        files = self._offer({str(number): file for number, file in enumerate(sources.values())}, "sources/")
        text = render("layers/sources.j2", names=list(sources), variable=SOURCES_VARIABLE)
        identity = [file.content_id for file in sources.values()]
        self._add_layer(Layer("sources", text, shell_command("", "copying sources"), identity, files))

    def _add_fragment(self, fragment: str, sources: dict[str, FileRef]) -> None:
        title = "the dockerfile fragment"
        command = shell_command(fragment, title, self._spec)
        self._add_layer(Layer(title, fragment.strip(), command, files=self._offer(sources, ""), fragment=True))

    def _offer(self, files: dict[str, FileRef], folder: str) -> Files:
        """Return a `Files` that puts the files under `folder` in the build context. They are fetched on use."""
        return lambda: nullcontext({folder + name: self._resolvers.files.path(file) for name, file in files.items()})

    def _select_apt(self, installed: dict[str, str]) -> dict[str, str]:
        """Return the Debian packages for the lock: those that were requested, or that differ from the base."""
        requested = {package.partition("=")[0].partition(":")[0] for package in self._spec.apt}
        changed = {name for name, version in installed.items() if self._base.apt.get(name) != version}
        return {name: version for name, version in installed.items() if name in requested or name in changed}

    def _take_inventory(self) -> inventory.Inventory:
        def take() -> inventory.Inventory:
            script = inventory.script_for(self._spec) + DPKG_QUERY_SCRIPT
            return inventory.read_inventory(self._container.run_offline(self._image, script))

        key = ("inventory", self._image)
        return self._resolvers.resolutions.get_or_compute(key, inventory.Inventory, take, forever=True)
