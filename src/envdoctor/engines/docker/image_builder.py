"""Make an environment as an image, resolving each layer inside the one below it."""

from msgspec.structs import replace

from envdoctor.engines import inventory
from envdoctor.engines.build import BuildContext, Resolvers, conda_versions
from envdoctor.engines.docker import layer_plan
from envdoctor.engines.docker.bases import Base
from envdoctor.engines.docker.build_container import CACHE, BuildContainer
from envdoctor.engines.docker.dockerfile import PACKAGES, Layer, render
from envdoctor.engines.docker.layer_builder import LayerBuilder
from envdoctor.engines.protocol import BuiltEnvironment
from envdoctor.errors import Unavailable
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import DEFAULT_BASE, FileRef
from envdoctor.packages.apt import installer as apt
from envdoctor.packages.apt import settings as apt_settings
from envdoctor.packages.command import InstallCommand
from envdoctor.packages.conda.installer import CondaPackage
from envdoctor.packages.conda.target import linux_target
from envdoctor.packages.pip.installer import PipInstaller, PipResolution
from envdoctor.util.file_lock import lock_path
from envdoctor.util.fs import content_hash
from envdoctor.util.platforms import platform_name


class ImageBuilder:
    def __init__(
        self,
        resolvers: Resolvers,
        build_container: BuildContainer,
        builder: LayerBuilder,
        base: Base,
        job: BuildContext,
    ) -> None:
        self._resolvers = resolvers
        self._build_container = build_container
        self._builder = builder
        self._base = base
        self._job = job
        self._image = base.id
        self._layers: list[Layer] = []

    def make(self, sources: dict[str, FileRef]) -> BuiltEnvironment:
        resolvers, spec, base = self._resolvers, self._job.spec, self._base
        target = linux_target(base.machine, base.glibc)
        packages = resolvers.conda_packages(spec, target)
        if spec.apt:
            self._add_apt()
        if packages:
            self._add(layer_plan.conda_layer(resolvers, packages, target))
        resolution = self._add_pip(packages) if spec.pip else PipResolution()
        for layer in layer_plan.later_layers(resolvers, spec, sources):
            self._add(layer)
        found = resolvers.answers.get_or_compute(
            ("inventory", self._image), inventory.Inventory, self._take_inventory, forever=True
        )
        asked = {package.partition("=")[0].partition(":")[0] for package in spec.apt}
        lock = replace(
            inventory.lock_of(found, packages, resolution, sources),
            base=base.id,
            base_made_locally=base.made_locally,
            apt={
                name: version for name, version in found.apt.items() if name in asked or base.apt.get(name) != version
            },
        )
        dockerfile = render(
            "Dockerfile.j2", base=spec.base or DEFAULT_BASE, platform=spec.platform, layers=self._layers, tools=False
        )
        return BuiltEnvironment(self._image, lock, found.variables, platform_name("linux", base.machine), dockerfile)

    def _add(self, layer: Layer) -> None:
        self._image = self._builder.on(self._image, layer)
        self._layers.append(layer)

    def _add_apt(self) -> None:
        """A mirror may hold only this machine's own release, so the base's sources are tried after it."""
        outages = []
        for mirrors in dict.fromkeys([apt_settings.mirror_rules(), ""]):
            try:
                return self._add_apt_from(mirrors)
            except Unavailable as outage:
                outages.append(outage)
        raise outages[0]

    def _add_apt_from(self, mirrors: str) -> None:
        packages, key = self._job.spec.apt, content_hash(self._base.id, mirrors)
        folder = f"{CACHE}/apt/{key}"

        def resolve() -> list[str]:
            self._job.progress("resolving apt packages")
            command = apt.simulation(packages, folder, mirrors)
            observed, _ = self._build_container.run(self._image, command.prelude + command.script, command, {})
            if observed.exit:
                raise command.explain(observed.output)
            return apt.pins_in(observed.output)

        # apt does not wait for another apt to let go of the lists and archives that they share.
        with lock_path(self._resolvers.settings.cache / "bases" / f"apt-{key}"):
            pins = self._resolvers.answers.get_or_compute(("apt", key, packages), list[str], resolve)
            self._add(layer_plan.apt_layer(apt.installation(packages, folder, mirrors), pins))

    def _add_pip(self, packages: list[CondaPackage]) -> PipResolution:
        pip = PipInstaller(self._job.spec, self._image, conda_versions(self._job.spec, packages))
        resolution = pip.resolve(self._resolvers.answers, self._run_pip, refresh=self._resolvers.settings.refresh)
        for title, command in pip.commands(resolution, layered=True).items():
            self._add(layer_plan.pip_layer(self._resolvers, title, command))
        return resolution

    def _run_pip(self, command: InstallCommand) -> StepResult:
        inputs = {f"{PACKAGES}/{name}": self._resolvers.inputs.path(file) for name, file in command.files.items()}
        return self._build_container.run(
            self._image, command.prelude + layer_plan.pip_script(command), command, inputs
        )[0]

    def _take_inventory(self) -> inventory.Inventory:
        return inventory.read_inventory(
            self._build_container.look(self._image, inventory.SCRIPT + inventory.DEBIAN_PACKAGES)
        )
