"""The order in which an environment is built: apt, Python and conda, pip, sources, dockerfile, setup.

The parts that most environments share come first, so that they are built only once.
"""

from typing import Protocol

from envdoctor.matrix.recipe import SYSTEM_PYTHON, EnvironmentSpec, FileRef
from envdoctor.packages.conda.installer import CondaPackage


class BuildSteps(Protocol):
    """How one builder carries out each step. It may do the work at once, or record it for later."""

    def add_apt(self) -> None:
        """Add the recipe's Debian packages."""

    def add_system_python(self) -> None:
        """Make the system's python3 the environment's `python`."""

    def add_conda(self, packages: list[CondaPackage]) -> None:
        """Add the solved conda packages, which include Python."""

    def add_pip(self, conda_packages: list[CondaPackage]) -> None:
        """Add the recipe's pip packages on top of the conda packages."""

    def add_sources(self, sources: dict[str, FileRef]) -> None:
        """Add the sources folder. The later steps run in it, so it is needed even when it is empty."""

    def add_dockerfile(self, fragment: str, sources: dict[str, FileRef]) -> None:
        """Add the user's Dockerfile fragment, which may COPY the sources."""

    def add_setup(self, title: str, script: str) -> None:
        """Add one setup command."""


def add_steps(
    builder: BuildSteps, spec: EnvironmentSpec, conda_packages: list[CondaPackage], sources: dict[str, FileRef]
) -> None:
    """Give the builder each step that the environment needs, in order."""
    if spec.apt:
        builder.add_apt()
    if spec.python == SYSTEM_PYTHON:
        builder.add_system_python()
    if conda_packages:
        builder.add_conda(conda_packages)
    if spec.pip:
        builder.add_pip(conda_packages)
    if sources or spec.dockerfile or spec.setup:
        builder.add_sources(sources)
    if spec.dockerfile:
        builder.add_dockerfile(spec.dockerfile, sources)
    for number, script in enumerate(spec.setup, 1):
        builder.add_setup(f"setup {number} of {len(spec.setup)}", script)
