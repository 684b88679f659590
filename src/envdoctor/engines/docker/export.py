"""Write an environment's build context, for plain `docker build`. It needs no engine."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from envdoctor.engines import tool_packages
from envdoctor.engines.build import Resolvers, conda_versions
from envdoctor.engines.docker import layer_plan
from envdoctor.engines.docker.dockerfile import Layer, render
from envdoctor.matrix.recipe import DEFAULT_BASE, EnvironmentSpec
from envdoctor.packages import network
from envdoctor.packages.apt import installer as apt
from envdoctor.packages.conda.target import CondaTarget, linux_target
from envdoctor.packages.pip.installer import PipInstaller
from envdoctor.packages.secrets import remove_credentials
from envdoctor.util.fs import atomic_write, copy, remove
from envdoctor.util.platforms import host_architecture, machine_name


def write_context(resolvers: Resolvers, spec: EnvironmentSpec, folder: Path) -> None:
    # With no engine to ask, conda is solved for the default base's glibc, or else for one that any base has.
    glibc = tool_packages.OLDEST_GLIBC if spec.base else "2.36"
    machine = machine_name(spec.platform.removeprefix("linux/")) if spec.platform else host_architecture()
    target = linux_target(machine, glibc)
    layers = list(_layers(resolvers, spec, target))
    remove(folder)
    if spec.pip:
        tools = [
            package
            for package in tool_packages.container_tools(resolvers, target.subdir)
            if package.name in ("uv", "libgcc")
        ]
        resolvers.conda.link(tools, target, folder / "tools", copy=True)
        shutil.copyfile(network.ca_bundle(), folder / "tools" / "certificates.pem")
    for layer in layers:
        with layer.files() as files:
            for name, path in files.items():
                copy(path, folder / name)
    text = render(
        "Dockerfile.j2", base=spec.base or DEFAULT_BASE, platform=spec.platform, layers=layers, tools=bool(spec.pip)
    )
    atomic_write(folder / "Dockerfile", remove_credentials(text) + "\n")


def _layers(resolvers: Resolvers, spec: EnvironmentSpec, target: CondaTarget) -> Iterator[Layer]:
    if spec.apt:
        yield layer_plan.apt_layer(apt.installation(spec.apt, cache_folder="", mirrors=""), [])
    if packages := resolvers.conda_packages(spec, target):
        yield layer_plan.conda_layer(resolvers, packages, target)
    if spec.pip:
        yield layer_plan.pip_layer(
            resolvers, "pip packages", PipInstaller(spec, "", conda_versions(spec, packages)).unresolved()
        )
    yield from layer_plan.later_layers(resolvers, spec, resolvers.sources(spec))
