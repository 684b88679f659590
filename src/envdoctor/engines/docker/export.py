"""Write an environment's build context, for plain `docker build`. It needs no engine."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from envdoctor.disk import copy, remove, write_whole
from envdoctor.engines import toolbox
from envdoctor.engines.docker import apt, plan
from envdoctor.engines.docker.dockerfile import Layer, render
from envdoctor.engines.making import Supplies, conda_versions
from envdoctor.matrix.recipe import DEFAULT_BASE, EnvironmentSpec
from envdoctor.packages import network, this_machine
from envdoctor.packages.conda import Target
from envdoctor.packages.pip import Pip
from envdoctor.packages.secrets import without_credentials
from envdoctor.platforms import machine_name


def write_context(supplies: Supplies, spec: EnvironmentSpec, folder: Path) -> None:
    # With no engine to ask, conda is solved for the default base's glibc, or else for one that any base has.
    glibc = toolbox.OLDEST_GLIBC if spec.base else "2.36"
    machine = machine_name(spec.platform.removeprefix("linux/")) if spec.platform else this_machine.arch()
    target = this_machine.linux_target(machine, glibc)
    layers = list(_layers(supplies, spec, target))
    remove(folder)
    if spec.pip:
        tools = [
            package for package in toolbox.container_tools(supplies, target.subdir) if package.name in ("uv", "libgcc")
        ]
        supplies.conda.link(tools, target, folder / "tools", copy=True)
        shutil.copyfile(network.ca_bundle(), folder / "tools" / "certificates.pem")
    for layer in layers:
        with layer.files() as files:
            for name, path in files.items():
                copy(path, folder / name)
    text = render(
        "Dockerfile.j2", base=spec.base or DEFAULT_BASE, platform=spec.platform, layers=layers, tools=bool(spec.pip)
    )
    write_whole(folder / "Dockerfile", without_credentials(text) + "\n")


def _layers(supplies: Supplies, spec: EnvironmentSpec, target: Target) -> Iterator[Layer]:
    if spec.apt:
        yield plan.apt_layer(apt.installation(spec.apt, cache_folder="", mirrors=""), [])
    if packages := supplies.conda_packages(spec, target):
        yield plan.conda_layer(supplies, packages, target)
    if spec.pip:
        yield plan.pip_layer(supplies, "pip packages", Pip(spec, "", conda_versions(spec, packages)).unresolved())
    yield from plan.later_layers(supplies, spec, supplies.sources(spec))
