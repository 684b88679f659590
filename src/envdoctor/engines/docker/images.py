"""Make an environment as an image, resolving each layer inside the one below it."""

from msgspec.structs import replace

from envdoctor.disk import key_of
from envdoctor.engines import inventory
from envdoctor.engines.docker import apt, apt_settings, plan
from envdoctor.engines.docker.bases import Base
from envdoctor.engines.docker.dockerfile import PACKAGES, Layer, render
from envdoctor.engines.docker.layers import LayerBuilder
from envdoctor.engines.docker.workshop import CACHE, Workshop
from envdoctor.engines.making import Job, Supplies, conda_versions
from envdoctor.engines.protocol import Environment
from envdoctor.errors import Unavailable
from envdoctor.evidence.observed import Observed
from envdoctor.locks import lock_for
from envdoctor.matrix.recipe import DEFAULT_BASE, FileRef
from envdoctor.packages import this_machine
from envdoctor.packages.conda import Package
from envdoctor.packages.pip import Command, Pip, Resolution
from envdoctor.platforms import platform_name


class ImageMaker:
    def __init__(self, supplies: Supplies, workshop: Workshop, builder: LayerBuilder, base: Base, job: Job) -> None:
        self._supplies = supplies
        self._workshop = workshop
        self._builder = builder
        self._base = base
        self._job = job
        self._image = base.id
        self._layers: list[Layer] = []

    def make(self, sources: dict[str, FileRef]) -> Environment:
        supplies, spec, base = self._supplies, self._job.spec, self._base
        target = this_machine.linux_target(base.machine, base.glibc)
        packages = supplies.conda_packages(spec, target)
        if spec.apt:
            self._add_apt()
        if packages:
            self._add(plan.conda_layer(supplies, packages, target))
        resolution = self._add_pip(packages) if spec.pip else Resolution()
        for layer in plan.later_layers(supplies, spec, sources):
            self._add(layer)
        found = supplies.answers.ask(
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
        return Environment(self._image, lock, found.variables, platform_name("linux", base.machine), dockerfile)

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
        packages, key = self._job.spec.apt, key_of(self._base.id, mirrors)
        folder = f"{CACHE}/apt/{key}"

        def resolve() -> list[str]:
            self._job.progress("resolving apt packages")
            command = apt.simulation(packages, folder, mirrors)
            observed, _ = self._workshop.run(self._image, command.prelude + command.script, command, {})
            if observed.exit:
                raise command.explain(observed.output)
            return apt.pins_in(observed.output)

        # apt does not wait for another apt to let go of the lists and archives that they share.
        with lock_for(self._supplies.settings.cache / "bases" / f"apt-{key}"):
            pins = self._supplies.answers.ask(("apt", key, packages), list[str], resolve)
            self._add(plan.apt_layer(apt.installation(packages, folder, mirrors), pins))

    def _add_pip(self, packages: list[Package]) -> Resolution:
        pip = Pip(self._job.spec, self._image, conda_versions(self._job.spec, packages))
        resolution = pip.resolve(self._supplies.answers, self._run_pip, refresh=self._supplies.settings.refresh)
        for title, command in pip.commands(resolution, layered=True).items():
            self._add(plan.pip_layer(self._supplies, title, command))
        return resolution

    def _run_pip(self, command: Command) -> Observed:
        inputs = {f"{PACKAGES}/{name}": self._supplies.inputs.path(file) for name, file in command.files.items()}
        return self._workshop.run(self._image, command.prelude + plan.pip_script(command), command, inputs)[0]

    def _take_inventory(self) -> inventory.Inventory:
        return inventory.read_inventory(self._workshop.look(self._image, inventory.SCRIPT + inventory.DEBIAN_PACKAGES))
