"""Ask which packages must move together and which releases lie between two sides, and complete one of those."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product

from packaging.specifiers import SpecifierSet

from envdoctor.doctor.mixer import Mixer
from envdoctor.engines.common import Resolvers
from envdoctor.errors import SetupError, Uninstallable
from envdoctor.matrix.model import Discovery
from envdoctor.matrix.recipe import EnvironmentSpec
from envdoctor.packages.discovery import list_between, list_versions
from envdoctor.packages.ecosystem import ECOSYSTEMS, Package, Packages, ReleaseSources, is_satisfied, parse_requirements
from envdoctor.packages.pip.installer import read_environment_indexes
from envdoctor.search.causes.model import Link, Releases
from envdoctor.state import ENDS, OTHER, Difference, End, Key, State
from envdoctor.util.package_syntax import canonical_name

# How many levels of dependencies may follow a release in between.
_MAX_DEPTH = 5


class ReleaseFinder:
    """Asks each package's own index. What cannot be listed is said in `notes`."""

    def __init__(self, mixer: Mixer, resolvers: Resolvers, notes: list[str]) -> None:
        # Set by a search that knows which releases have a wheel. They are oldest first.
        self.list_usable: Callable[[Key], list[str]] | None = None
        self._mixer = mixer
        self._resolvers = resolvers
        self._notes = notes
        self._spec = mixer.make_recipe(State({})).environment

    def list_between(self, difference: Difference) -> Releases | None:
        """Return the releases between a difference's versions, or None if they are not known."""
        sources = find_release_sources(self._spec, self._resolvers, self._mixer.find_index(difference.name))
        # A folder of wheels has only some of a package's releases.
        is_partial = self._mixer.find_index(difference.name) and not sources.pip_indexes.default
        if difference.kind == "pip" and (is_partial or not self._mixer.has_releases(difference.name)):
            reasons = [side.unavailable.get(difference.name) for side in self._mixer.sides.values()]
            self._notes += [f"Other releases of {difference.name} were not tried: {why}." for why in reasons if why]
            return None
        try:
            return list_between(difference, sources, self._resolvers.resolutions)
        except SetupError as error:
            self._notes.append(f"The releases of {difference.name} could not be listed: {error.summary}")
            return None

    def list_links(self, packages: Mapping[End, Mapping[Key, Package]]) -> Iterator[Link]:
        """Yield the links between differences that the metadata of both ends gives."""
        differing = self._mixer.differing
        for end, kind in product(ENDS, ("pip", "conda")):
            named = {each: _select(packages[each], kind) for each in ENDS}
            for link in list_links(end, kind, named, self._mixer.read_python(self._mixer.ends[end])):
                if link.package in differing and link.dependency in differing:
                    yield link

    def add_requirements(self, state: State, read_requirements: Callable[[State, str], list[str]]) -> State:
        """Change each dependency that a release in between does not accept. Prefer a version that a side has."""
        mixer = self._mixer
        moved = [name for name, version in state.select("pip").items() if mixer.is_between(Key("pip", name), version)]
        # A project is installed whatever version is required of it.
        provided = {*state.select("conda"), *(name for side in mixer.sides.values() for name in side.editable)}
        for _ in range(_MAX_DEPTH):
            lines = [line for name in moved for line in read_requirements(state, name)]
            changes: dict[Key, str] = {}
            for requirement in parse_requirements(lines, mixer.read_markers(state)):
                key = Key("pip", canonical_name(requirement.name))
                if key.name not in provided and not is_satisfied(requirement.specifier, state.get(key)):
                    changes[key] = self._choose_version(key, requirement.specifier)
            state, moved = state.edit(changes), [key.name for key in changes]
        return state

    def add_backports(self, state: State, lines: Iterable[str]) -> State:
        """Add what some requirements need only on the state's Python, such as tomli before 3.11."""
        conditional = [line for line in lines if "python_" in line.partition(";")[2]]
        for requirement in parse_requirements(conditional, self._mixer.read_markers(state)):
            key = Key("pip", canonical_name(requirement.name))
            if key not in state:
                state = state.edit({key: self._choose_version(key, requirement.specifier)})
        return state

    def _choose_version(self, key: Key, specifier: SpecifierSet) -> str:
        for state in self._mixer.ends.values():
            if is_satisfied(specifier, state.get(key)):
                return state[key]
        if not self._mixer.has_releases(key.name):
            raise Uninstallable(f"it requires {key.name}{specifier}, and the sides have {key.name} from no index")
        sources = find_release_sources(self._spec, self._resolvers, self._mixer.find_index(key.name))
        if self.list_usable:
            releases = self.list_usable(key)
        else:
            releases = list_versions(Discovery("pip", key.name), sources, self._resolvers.resolutions)
        # The oldest version above a lower limit is from the time of the release, and so brings no later bug.
        has_lower_limit = any(part.operator in (">", ">=", "~=", "==") for part in specifier)
        # With no good side, take what an installer would.
        for version in releases if has_lower_limit and not self.list_usable else reversed(releases):
            if is_satisfied(specifier, version):
                return version
        raise Uninstallable(f"it requires {key.name}{specifier}, which no index has")


def list_links(end: End, kind: str, packages: Mapping[End, Packages], python: str | None) -> Iterator[Link]:
    """Link each package of one end to each dependency for which the other end's version would not do."""
    for name, package in packages[end].items():
        for needed in ECOSYSTEMS[kind].list_unmet(package, packages[end], packages[OTHER[end]], python):
            if needed != name:
                yield Link(end, Key(kind, name), Key(kind, needed))


def find_release_sources(spec: EnvironmentSpec, resolvers: Resolvers, index: str | None = None) -> ReleaseSources:
    """Return where to list releases. A package that has its own `index` is asked of no other."""
    return ReleaseSources(read_environment_indexes(spec).only(index), resolvers.conda)


def _select(packages: Mapping[Key, Package], kind: str) -> Packages:
    return {key.name: package for key, package in packages.items() if key.kind == kind}
