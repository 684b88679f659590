"""Ask the ecosystems which packages must move together, and which releases lie between two versions."""

from collections.abc import Iterator

from envdoctor.engines.build import Resolvers
from envdoctor.matrix.recipe import EnvironmentSpec
from envdoctor.packages.ecosystem import ECOSYSTEMS, Packages, ReleaseSources
from envdoctor.packages.pip.installer import read_environment_indexes


def list_needs(kind: str, own: Packages, other: Packages, python: str | None) -> Iterator[tuple[str, str]]:
    """Yield each package of one end with a dependency for which the other end's version would not do."""
    for name, package in own.items():
        for needed in ECOSYSTEMS[kind].list_unmet(package, own, other, python):
            if needed != name:
                yield name, needed


def find_release_sources(spec: EnvironmentSpec, resolvers: Resolvers, index: str | None = None) -> ReleaseSources:
    """Return where to list releases. A package that has its own `index` is asked of no other."""
    indexes = read_environment_indexes(spec)
    return ReleaseSources(indexes.only(index) if index else indexes, resolvers.conda)
