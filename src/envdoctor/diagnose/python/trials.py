"""`Trials` that rebuild each mix from its Python, packages, variables and machine settings."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from itertools import product

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from envdoctor.diagnose.model import ENDS, OTHER, PYTHON, Difference, End, Key, Kind, Link, Mix, TrialResult
from envdoctor.diagnose.python import metadata, versions
from envdoctor.diagnose.python.environments import Environments
from envdoctor.diagnose.python.metadata import Metadata
from envdoctor.diagnose.python.mixer import Mixer
from envdoctor.diagnose.python.steps import list_steps, read_result
from envdoctor.engines.build import Resolvers
from envdoctor.engines.protocol import AttemptResult
from envdoctor.errors import BuildFailed, SetupError, Unavailable, Uninstallable
from envdoctor.matrix.recipe import EnvironmentSpec, Recipe
from envdoctor.packages.conda.target import host_target
from envdoctor.report.views.wording import join_limited
from envdoctor.supervisor.protocol import Step
from envdoctor.util.package_names import canonical_name
from envdoctor.util.versions import minor_version

_READ_SECONDS = 120
# How many levels of dependencies may follow a release in between.
_MAX_DEPTH = 5


class PythonTrials:
    """Implements `Trials`. Call `prepare` first."""

    def __init__(
        self,
        mixer: Mixer,
        environments: Environments,
        resolvers: Resolvers,
        run_real: Callable[[End], TrialResult | None] = lambda _: None,
    ) -> None:
        self.mixer = mixer
        self.run_real = run_real
        self.notes: list[str] = []
        self.differences: list[Difference] = []
        # Whether both ends have all that the sides describe.
        self.is_exact = True
        # The top-level modules of each pip package.
        self.modules: dict[Key, list[str]] = {}
        self._environments = environments
        self._resolvers = resolvers
        self._spec = mixer.make_recipe(Mix("good")).environment
        self._metadata: dict[End, dict[str, Metadata]] = {}
        self._completed: dict[object, Mix] = {}
        self._substitute_notes: dict[Key, str] = {}

    def prepare(self, executor: Executor) -> None:
        """Install both ends, without what cannot be rebuilt. Raise SetupError if that is not enough."""
        self._choose_pythons()
        self._leave_out_unavailable()
        while len(self._metadata) < len(ENDS):
            pending = {end: executor.submit(self._read_metadata, Mix(end)) for end in ENDS if end not in self._metadata}
            errors = {end: future.exception() for end, future in pending.items()}
            for end, error in errors.items():
                if not isinstance(error, Uninstallable | BuildFailed):
                    self._metadata[end] = pending[end].result()
            for end, error in errors.items():
                if isinstance(error, Uninstallable | BuildFailed):
                    if not self._leave_out_package(end, error):
                        raise type(error)(f"The {end} side cannot be rebuilt: {error.summary}", error.log)
                    break  # the other end's error may be about the same package
        self._leave_out_settings()
        self.differences = self.mixer.list_differences()
        for packages in self._metadata.values():
            for name, package in packages.items():
                self.modules.setdefault(Key("pip", name), []).extend(package.modules)
                if package.built_from_source:
                    self.mixer.built_from_source.add(name)
        self._environments.set_modules({key.name: modules for key, modules in self.modules.items()})

    def list_links(self) -> list[Link]:
        """Return the links that the metadata of both ends gives, and those to a Python for which a wheel is missing."""
        differences = {difference.key: difference for difference in self.differences}
        links: list[Link] = []
        for end in ENDS:
            links += metadata.list_pip_links(end, self._metadata[end], differences)
            if any(key.kind == "conda" for key in differences):
                *_, contents = self.mixer.list_contents(Mix(end))
                spec = EnvironmentSpec(python=contents.python, conda=contents.conda)
                links += metadata.list_conda_links(end, self._resolvers.solve_conda(spec, host_target()), differences)
            if PYTHON in differences:
                links += self._list_python_links(end, differences)
        return links

    def list_releases(self, difference: Difference) -> list[str] | None:
        """Return the releases between the two versions, or None if the index does not say."""
        if difference.kind == "pip" and not self.mixer.has_releases(difference.name):
            return None
        try:
            return versions.list_between(
                difference, self._spec, self._resolvers, self.mixer.find_index(difference.name)
            )
        except SetupError as error:
            self.notes.append(f"The releases of {difference.name} could not be listed: {error.summary}")
            return None

    def list_yanked(self, difference: Difference) -> list[str]:
        """Return the yanked releases between the two versions."""
        return versions.list_yanked(difference, self._spec, self._resolvers, self.mixer.find_index(difference.name))

    def run(self, mix: Mix) -> TrialResult:
        """Run the command once in the mix."""
        recipe = self.mixer.make_recipe(mix)
        steps = list_steps(recipe)
        before, after = (
            [] if mix.values else [Step(script=script, timeout=_READ_SECONDS, optional=True)]
            for script in (metadata.FORGET_IMPORTED, metadata.LIST_IMPORTED)
        )
        try:
            attempt = self._attempt(self._complete(mix), recipe, before + steps + after)
        except SetupError as error:
            return TrialResult.from_error(error)
        attempt = replace(attempt, steps=attempt.steps[len(before) :])
        imported = {word for step in attempt.steps[len(steps) :] for word in step.output.split()}
        used = frozenset(key for key, modules in self.modules.items() if imported.intersection(modules))
        return replace(read_result(attempt, recipe), used=used)

    def _complete(self, mix: Mix) -> Mix:
        """Return the mix with what a release in between requires."""
        if mix.identity not in self._completed:
            moved = [
                key for key, value in mix.values.items() if key.kind == "pip" and self.mixer.is_between(key, value)
            ]
            self._completed[mix.identity] = self._add_requirements(mix, moved)
        return self._completed[mix.identity]

    def _attempt(self, mix: Mix, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        *stricter, loosest = self.mixer.list_contents(mix)
        for contents in stricter:
            try:
                return self._environments.attempt(contents, recipe, steps)
            except Uninstallable:
                continue
        return self._environments.attempt(loosest, recipe, steps)

    def _run_script(self, mix: Mix, script: str, machine: dict[str, str]) -> str:
        recipe = Recipe(script, self._spec, trace=False, machine=machine)
        return self._attempt(mix, recipe, [Step(script=script, timeout=_READ_SECONDS)]).steps[0].output

    def _read_metadata(self, mix: Mix) -> dict[str, Metadata]:
        return metadata.parse_metadata(self._run_script(mix, metadata.READ_METADATA, {}), self.mixer.read_python(mix))

    def _choose_pythons(self) -> None:
        """Replace a patch release that conda-forge does not have by the newest of its series."""
        if self.mixer.sides["good"].python is None:
            python = self.mixer.read_python(Mix("good"))
            self.notes.append(f"No side names its Python, so {python} is used. Set --good-python to change that.")
        for version in {side.python for side in self.mixer.sides.values()}:
            if version and version.count(".") > 1:
                try:
                    self._resolvers.solve_conda(EnvironmentSpec(python=version), host_target())
                except Uninstallable:
                    series = self.mixer.substitutes[version] = minor_version(version)
                    self.notes.append(f"conda-forge has no Python {version}, so the newest {series} is used.")

    def _leave_out_unavailable(self) -> None:
        """Drop the packages that cannot be had from their own source. Use the other side's, where that can be had."""
        names = defaultdict(list)
        kinds: tuple[Kind, ...] = ("pip", "conda")
        for end, kind in product(ENDS, kinds):
            side, other = self.mixer.sides[end], self.mixer.sides[OTHER[end]]
            for name in sorted(side.unavailable.keys() & self.mixer.read(Mix(end), kind).keys()):
                if name in other.unavailable:
                    self.mixer.replace_value(Key(kind, name), None)
                self.mixer.take_from_other_side(Key(kind, name), end)
                is_kept = name in self.mixer.read(Mix(end), kind)
                names["the other side's is used" if is_kept else "it is left out", side.unavailable[name]].append(name)
                self.is_exact = False
        for (instead, reason), group in names.items():
            self.notes.append(f"{join_limited(group, 10)} cannot be installed, so {instead}: {reason}.")

    def _leave_out_package(self, end: End, error: SetupError) -> bool:
        """Drop the package that an error names. If the other side's version of it works, use that."""
        mix = Mix(end)
        kinds: tuple[Kind, ...] = ("pip", "conda")
        keys = [Key(kind, name) for kind in kinds for name in self.mixer.read(mix, kind)]
        key = _find_named(error, keys)
        if key is None:
            return False
        version = self.mixer.read(mix, key.kind)[key.name]
        other = self.mixer.read(Mix(OTHER[end]), key.kind).get(key.name)
        substitute = other if other != version else None
        if other == version:
            self.mixer.replace_value(key, None)
            self._metadata.pop(OTHER[end], None)
        self.mixer.take_from_other_side(key, end)
        self.is_exact = False
        instead = f"{substitute} is used instead" if substitute else "it is left out"
        earlier = self._substitute_notes.pop(key, None)
        if earlier:
            self.notes.remove(earlier)  # the version that was used instead has failed too
        self.notes.append(f"{key.name} {version} cannot be installed, so {instead}: {error.summary}")
        self._substitute_notes[key] = self.notes[-1]
        return True

    def _leave_out_settings(self) -> None:
        """Drop the machine settings that this engine cannot apply."""
        for end in ENDS:
            settings = self.mixer.read(Mix(end), "machine")
            if not settings or self._try_settings(end, settings) is None:
                continue
            for name, value in settings.items():
                error = self._try_settings(end, {name: value})
                if error:
                    self.mixer.replace_value(Key("machine", name), None)
                    self.is_exact = False
                    self.notes.append(f"The setting {name}={value} cannot be applied here: {error}")

    def _try_settings(self, end: End, settings: dict[str, str]) -> str | None:
        try:
            self._run_script(Mix(end), "true", settings)
        except Unavailable as error:
            return error.summary
        return None

    def _list_python_links(self, end: End, differences: dict[Key, Difference]) -> list[Link]:
        """Find the packages of one end that cannot be installed with the other end's Python."""
        values: dict[Key, str | None] = {PYTHON: differences[PYTHON].get_value(OTHER[end])}
        while True:
            try:
                self._run_script(Mix(end, values), "true", {})
                break
            except SetupError as error:
                key = _find_named(error, differences.keys() - values.keys())
                if key is None:
                    break
                values[key] = differences[key].get_value(OTHER[end])
        return [Link(end, key, PYTHON) for key in values if key != PYTHON]

    def _add_requirements(self, mix: Mix, moved: list[Key]) -> Mix:
        """Change each dependency that the moved packages do not accept. Prefer a version that a side has."""
        for _ in range(_MAX_DEPTH):
            if not moved:
                break
            packages = self._read_metadata(mix)
            installed = self.mixer.read(mix, "pip")
            # A project is installed whatever version is required of it.
            provided = {
                *self.mixer.read(mix, "conda"),
                *(name for side in self.mixer.sides.values() for name in side.editable),
            }
            changes: dict[Key, str | None] = {}
            for key in moved:
                for requirement in packages.get(key.name, Metadata()).requires:
                    name = canonical_name(requirement.name)
                    if name not in provided and not metadata.is_satisfied(requirement.specifier, installed.get(name)):
                        changes[Key("pip", name)] = self._choose_version(name, requirement.specifier)
            mix, moved = Mix(mix.start, mix.values | changes), list(changes)
        return mix

    def _choose_version(self, name: str, specifier: SpecifierSet) -> str:
        for end in ENDS:
            version = self.mixer.read(Mix(end), "pip").get(name)
            if version and metadata.is_satisfied(specifier, version):
                return version
        if not self.mixer.has_releases(name):
            raise Uninstallable(f"it requires {name}{specifier}, and the sides have {name} from no index")
        releases = versions.list_versions(Key("pip", name), self._spec, self._resolvers, self.mixer.find_index(name))
        # The oldest version above a lower limit is from the time of the release, and so brings no later bug.
        has_lower_limit = any(part.operator in (">", ">=", "~=", "==") for part in specifier)
        for version in releases if has_lower_limit else reversed(releases):
            if metadata.is_satisfied(specifier, version):
                return version
        raise Uninstallable(f"it requires {name}{specifier}, which no index has")


def _find_named(error: SetupError, keys: Iterable[Key]) -> Key | None:
    """Return the package that an error is about: the first that it names with a version, or else the first at all."""
    by_name = {canonical_name(key.name): key for key in keys if key.kind in ("pip", "conda")}
    pinned = re.findall(r"([\w.-]+) ?(?:==|@)", error.summary)
    for word in (*pinned, *re.findall(r"\w[\w.-]*", error.summary), *re.findall(r"([\w.-]+) ?(?:==|@)", error.log)):
        if canonical_name(word) in by_name:
            return by_name[canonical_name(word)]
    return None
