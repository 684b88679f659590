"""Build an environment as an image. Each layer is resolved inside the image below it."""

from msgspec.structs import replace

from envdoctor.engines import inventory
from envdoctor.engines.build import BuildContext, Resolvers, conda_versions
from envdoctor.engines.build_order import add_steps
from envdoctor.engines.docker import layer_plan
from envdoctor.engines.docker.bases import Base
from envdoctor.engines.docker.build_container import CACHE, BuildContainer
from envdoctor.engines.docker.dockerfile import PACKAGES, Layer
from envdoctor.engines.docker.layer_builder import LayerBuilder
from envdoctor.engines.protocol import BuiltEnvironment
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import FileRef
from envdoctor.packages.apt import installer as apt
from envdoctor.packages.apt.settings import DPKG_QUERY_SCRIPT
from envdoctor.packages.command import InstallCommand
from envdoctor.packages.conda.installer import CondaPackage, linux_target
from envdoctor.packages.pip.installer import PipInstaller, PipResolution
from envdoctor.util.file_lock import lock_path
from envdoctor.util.fs import content_hash
from envdoctor.util.platforms import platform_name


class ImageBuilder(layer_plan.LayerSteps):
    """Implements `BuildSteps` for the Docker engine. Each layer is built as soon as it is added."""

    def __init__(
        self,
        resolvers: Resolvers,
        build_container: BuildContainer,
        builder: LayerBuilder,
        base: Base,
        context: BuildContext,
    ) -> None:
        super().__init__(resolvers, context.spec, linux_target(base.machine, base.glibc))
        self._build_container = build_container
        self._builder = builder
        self._base = base
        self._context = context
        self._image = base.id
        self._resolution = PipResolution()

    def build(self, sources: dict[str, FileRef]) -> BuiltEnvironment:
        """Build all layers, and read the lock from the finished image."""
        base = self._base
        packages = self._resolvers.solve_conda(self._spec, self._target)
        add_steps(self, self._spec, packages, sources)
        found = self._resolvers.resolutions.get_or_compute(
            ("inventory", self._image), inventory.Inventory, self._take_inventory, forever=True
        )
        lock = replace(
            inventory.make_lock(found, packages, self._resolution, sources),
            base=base.id,
            base_made_locally=base.made_locally,
            apt=self._select_apt_versions(found.apt),
        )
        platform = platform_name("linux", base.machine)
        return BuiltEnvironment(self._image, lock, found.variables, platform, self.render_dockerfile(tools=False))

    def add_layer(self, layer: Layer) -> None:
        """Build the layer on the current image, unless it is cached."""
        self._image = self._builder.get_or_build(self._image, layer)
        super().add_layer(layer)

    def add_apt(self) -> None:
        """Add the layer of the recipe's apt packages."""
        self._add_apt_packages(self._spec.apt)

    def add_system_python(self) -> None:
        """Use the image's python3, and install the distribution's if it has none."""

        def has_python() -> bool:
            return not self._build_container.run_offline(self._image, "command -v python3").exit

        if not self._resolvers.resolutions.get_or_compute(("python3", self._image), bool, has_python, forever=True):
            self._add_apt_packages(("python3",))
        super().add_system_python()

    def add_pip(self, conda_packages: list[CondaPackage]) -> None:
        """Resolve the pip packages inside the current image, and add the layers that install them."""
        resolvers = self._resolvers
        pip = PipInstaller(self._spec, self._image, conda_versions(self._spec, conda_packages))
        self._resolution = pip.resolve(resolvers.resolutions, self._run_pip, refresh=resolvers.settings.refresh)
        for title, command in pip.commands(self._resolution, layered=True).items():
            self.add_layer(layer_plan.pip_layer(resolvers, title, command, self._spec.python))

    def _add_apt_packages(self, packages: tuple[str, ...]) -> None:
        apt.install_from_any(lambda mirrors: self._add_apt_from(packages, mirrors))

    def _add_apt_from(self, packages: tuple[str, ...], mirrors: str) -> None:
        key = content_hash(self._base.id, mirrors)
        folder = f"{CACHE}/apt/{key}"

        def resolve() -> list[str]:
            self._context.progress("resolving apt packages")
            command = apt.simulate_command(packages, folder, mirrors)
            result, _ = self._build_container.run(self._image, command.prelude + command.script, command, {})
            if result.exit:
                raise command.classify_failure(result.output)
            return apt.parse_simulated_pins(result.output)

        # apt does not wait for another apt to unlock the lists and archives that they share.
        with lock_path(self._resolvers.settings.cache / "bases" / f"apt-{key}"):
            pins = self._resolvers.resolutions.get_or_compute(("apt", key, self._image, packages), list[str], resolve)
            self.add_layer(layer_plan.apt_layer(apt.install_command(packages, folder, mirrors), pins))

    def _select_apt_versions(self, installed: dict[str, str]) -> dict[str, str]:
        """Return the Debian packages for the lock: those that were requested, or that differ from the base."""
        requested = {package.partition("=")[0].partition(":")[0] for package in self._spec.apt}
        versions = {}
        for name, version in installed.items():
            if name in requested or self._base.apt.get(name) != version:
                versions[name] = version
        return versions

    def _run_pip(self, command: InstallCommand) -> StepResult:
        inputs = {f"{PACKAGES}/{name}": self._resolvers.files.path(file) for name, file in command.files.items()}
        script = command.prelude + layer_plan.pip_script(command, self._spec.python, installs=False)
        result, _ = self._build_container.run(self._image, script, command, inputs)
        return result

    def _take_inventory(self) -> inventory.Inventory:
        return inventory.read_inventory(
            self._build_container.run_offline(self._image, inventory.script_for(self._spec) + DPKG_QUERY_SCRIPT)
        )
