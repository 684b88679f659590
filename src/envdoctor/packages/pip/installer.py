"""Write the uv commands that resolve and install pip requirements. An engine runs them inside the environment."""

import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import msgspec
from msgspec.structs import replace

from envdoctor.errors import BuildFailed, SetupError, Unavailable, Uninstallable
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.git_history import write_restore_script
from envdoctor.matrix.recipe import HIGHEST, EnvironmentSpec, LocalPackage
from envdoctor.packages.conda.compilers import write_link_script
from envdoctor.packages.outages import InstallCommand
from envdoctor.packages.pip.settings import Indexes, as_url, name_index, read_indexes
from envdoctor.packages.pip.uv_output import (
    FAILED_BUILD,
    LOG_UNREADABLE,
    classify_uv_failure,
    find_missing_projects,
    find_unreadable_releases,
    read_planned_pins,
)
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.privacy.redaction import register_secret, register_url, remove_credentials
from envdoctor.util.fs import content_hash
from envdoctor.util.package_syntax import canonical_name

_INDEX_OPTION = re.compile(r"(-i|--index|--index-url|--extra-index-url|-f|--find-links|--trusted-host)[ =](\S+)")
_LONG_FLAGS = {"-i": "--index-url", "-f": "--find-links"}

# Offline, uv installs what it has cached without asking the index again. It caches a wheel built from source by the
# build variables in its settings, so naming the toolchain there keeps one compiler's build out of another's cell.
# "No solution" may come from an error page that uv cached during an outage, so it is checked without the cache.
_PRELUDE = """\
export UV_CONFIG_FILE="$TMPDIR/uv.toml"
printf %s "$UV_SETTINGS" > "$UV_CONFIG_FILE"
unset UV_SETTINGS UV_DEFAULT_INDEX UV_INDEX
uv() {
  "$UV" --offline "$@" > "$TMPDIR/uv.log" 2>&1 && return
  if grep -qiE 'offline|connectivity is disabled|network was disabled|in the cache' "$TMPDIR/uv.log"
  then "$UV" "$@" 2>&1 | tee "$TMPDIR/uv.log" && return
  else cat "$TMPDIR/uv.log"
  fi
  grep -q 'No solution found' "$TMPDIR/uv.log" && "$UV" "$@" --refresh
}
"""


class PipResolution(msgspec.Struct, frozen=True):
    """The exact packages to install.

    `late` requirements build against the pins, so they cannot be resolved until the pins are installed.
    `local_names` are the names of local projects. `local_unresolved` is set if those could not be built yet.
    """

    pins: tuple[str, ...] = ()
    late: tuple[str, ...] = ()
    local_names: tuple[str, ...] = ()
    local_unresolved: bool = False


class PipInstaller:
    """The pip part of one environment."""

    def __init__(self, spec: EnvironmentSpec, toolchain: str, conda_versions: dict[str, str]) -> None:
        """`toolchain` identifies all that is installed before pip. pip must not replace `conda_versions`."""
        self._spec = spec
        self._toolchain = toolchain
        self._conda_versions = conda_versions
        self._tool_pins: list[str] = []
        self._constraints = [*spec.pip.constraints, *(f"{name}=={version}" for name, version in conda_versions.items())]
        for requirement in spec.pip.named:
            for url in re.findall(r"[\w+]+://\S+", requirement):
                register_url(url)

    @cached_property
    def indexes(self) -> Indexes:
        """The indexes that this environment installs from."""
        return read_environment_indexes(self._spec)

    def resolve(
        self, cache: ResolutionCache, run: Callable[[InstallCommand], StepResult], *, refresh: bool
    ) -> PipResolution:
        """Return the exact packages to install, from the cache or by running uv with `run`."""
        sources = self.indexes.urls_without_credentials
        spec = self._spec
        key = ("pip", self._toolchain, spec.pip, self._options, spec.pip_isolation, sources, self.indexes.strategy)
        tools = list_tools(spec)
        if tools:
            newest = PipInstaller(replace(spec, resolution=HIGHEST), self._toolchain, self._conda_versions)
            pins = newest.resolve(cache, run, refresh=refresh).pins
            self._tool_pins = [pin for pin in pins if canonical_name(pin) in tools and " @ " not in pin]
        return cache.get_or_compute(key, PipResolution, lambda: self._resolve(run, refresh))

    def commands(self, resolution: PipResolution, *, layered: bool) -> dict[str, InstallCommand]:
        """Return the install commands by title: the pinned packages, then whatever is built against them.

        With `layered`, the packages that cells share more often get commands of their own, first.
        """
        pins = [self._restore_credentials(pin) for pin in resolution.pins]
        if not self._spec.pip_isolation:
            pins.sort(key=self._position_in_recipe)
        commands = {}
        for title, script in self._pin_scripts(pins, layered).items():
            commands[title] = self._make_command(script, resolution)
        if resolution.late or self._spec.pip.local:
            script = self._late_script(pins, resolution)
            commands["local packages"] = self._make_command(script, resolution, self._spec.pip.local)
        return commands

    def standalone_command(self) -> InstallCommand:
        """Return one command that resolves as it installs, for a Dockerfile that is built elsewhere."""
        spec = self._spec
        words = ["uv", "pip", "install", *self._options]
        if not spec.pip_isolation:
            words.append("--no-build-isolation")
        for line in spec.pip.options:
            if _INDEX_OPTION.match(line):
                words += line.split()
        for url in spec.pip_index:
            words += ["--index", url]
        if any(line.startswith(("--index ", "--index=")) for line in spec.pip.options):
            words.append("--index-strategy=first-index")
        elif spec.pip_index:
            words.append("--index-strategy=unsafe-best-match")
        tools = [item for item in spec.pip.named if canonical_name(item) in list_tools(spec)]
        others = [item for item in spec.pip.named if item not in tools]
        others += map(_local_path, spec.pip.local)
        commands = [[*words, *others]] if others else []
        if tools:
            commands.append([*(word for word in words if not word.startswith("--resolution=")), *tools])
        script = " && ".join(shlex.join(command) + _list_option("-c", self._constraints) for command in commands)
        return self._make_command(script, PipResolution(), spec.pip.local)

    @cached_property
    def _install(self) -> str:
        return shlex.join(["uv", "pip", "install", *self._options])

    def _position_in_recipe(self, pin: str) -> int:
        """Return where the recipe lists a package, or -1 if it is only a dependency."""
        names = [canonical_name(requirement) for requirement in self._spec.pip.named]
        name = canonical_name(pin)
        return names.index(name) if name in names else -1

    def _pin_scripts(self, pins: list[str], layered: bool) -> dict[str, str]:
        """Return the scripts that install the pins, by title."""
        if not pins:
            return {}
        install = self._install if "--no-deps" in self._options else f"{self._install} --no-deps"
        if not self._spec.pip_isolation:
            # Install all wheels first. Then build the rest against them, in the recipe's order.
            script = (
                f"sources=()\nfor pin in {shlex.join(pins)}; do\n"
                f'  {install} --only-binary :all: "$pin" >/dev/null 2>&1 || sources+=("$pin")\ndone\n'
                f'for pin in "${{sources[@]}}"; do {install} --no-build-isolation "$pin"; done'
            )
            return {"pip packages": script}
        groups = self._split_into_layers(pins) if layered else {"pip packages": pins}
        return {title: f"{install} {shlex.join(group)}" for title, group in groups.items() if group}

    def _split_into_layers(self, pins: list[str]) -> dict[str, list[str]]:
        """Return the dependencies, the other named packages, and last the first one that the recipe pins.

        That is usually the first axis, which changes most slowly. Cells that are built at the same time then differ in
        the layer below it, so none waits for another, and each later value of the axis reuses those layers.
        """
        named = [pin for pin in pins if self._position_in_recipe(pin) >= 0]
        first = next((canonical_name(item) for item in self._spec.pip.named if "==" in item), None)
        last = [pin for pin in named if canonical_name(pin) == first] or named
        return {
            "pip dependencies": [pin for pin in pins if pin not in named],
            "shared pip packages": [pin for pin in named if pin not in last],
            "pip packages": last,
        }

    def _late_script(self, pins: list[str], resolution: PipResolution) -> str:
        """Return the script that installs late requirements and local projects, without moving the pins."""
        version_pins = [pin for pin in pins if " @ " not in pin]
        install = self._install + _list_option("-c", [*version_pins, *self._constraints])
        if not self._spec.pip_isolation:
            install += " --no-build-isolation"
        lines = []
        if resolution.local_unresolved:
            # A project that is in no checkout has no git history to read its version from.
            lines.append("export SETUPTOOLS_SCM_PRETEND_VERSION=0")
        local = self._spec.pip.local
        for requirement in (*resolution.late, *map(_local_path, local)):
            # A project that is still to be installed must not come from an index meanwhile.
            others = [each.project for each in local if each.project and _local_path(each) != requirement]
            lines.append(f"{install}{_list_option('--excludes', others)} {shlex.quote(requirement)}")
        return "\n".join(lines)

    @cached_property
    def _options(self) -> list[str]:
        """The options of every `uv pip install`. Indexes are passed in uv's settings instead."""
        options = []
        for line in dict.fromkeys(self._spec.pip.options):  # uv refuses a repeated flag
            if not _INDEX_OPTION.match(line) and line != "--prefer-binary":
                options += line.split()
        if self.indexes.default is None and "--no-index" not in options:
            options.append("--no-index")
        if self._spec.pip_wheels_only:
            options += ["--only-binary", ":all:"]
        if self._spec.as_of:
            options += ["--exclude-newer", self._spec.as_of]
        if self._spec.resolution != HIGHEST:
            options.append(f"--resolution={self._spec.resolution}")
        return options

    def _resolve(self, run: Callable[[InstallCommand], StepResult], refresh: bool) -> PipResolution:
        """Do a dry run. Set aside what cannot be built yet, and try again."""
        named, local = list(self._spec.pip.named), list(self._spec.pip.local)
        late: list[str] = []
        if len(self.indexes.remote) > 1:
            self._confirm_refusal("")  # uv would pass over an index that is down, and use the versions of another
        planned: list[str] = []
        while named or local:
            result = self._run_resolver(run, named, local, refresh)
            if not result.exit:
                has_urls = bool(local) or any(re.search(r"[/@]", item) for item in (*named, *self._constraints))
                planned = read_planned_pins(result.output, has_urls=has_urls)
                break
            error = self._classify_failure(result.output)
            # These could come from an outage that has just ended, or from a page in uv's cache.
            may_be_stale = find_missing_projects(result.output) or find_unreadable_releases(result.output)
            if may_be_stale and not refresh and not isinstance(error, Unavailable):
                refresh = True
                continue
            failed = FAILED_BUILD.search(result.output)
            unbuildable = [item for item in named if failed and canonical_name(item) == canonical_name(failed[1])]
            if isinstance(error, BuildFailed) and local:
                local.clear()
            elif isinstance(error, Uninstallable) and unbuildable and not self._spec.pip_isolation:
                late += unbuildable
                named = [item for item in named if item not in unbuildable]
            else:
                raise error
        if len(self.indexes.remote) > 1:
            from envdoctor.packages.pip.index import confirm_choice  # slow to import

            confirm_choice(self.indexes, self._spec, planned)
        pins, local_names = [], []
        for pin in planned:
            if any(str(package.file.digest) in pin for package in local):
                local_names.append(canonical_name(pin))
            else:
                pins.append(remove_credentials(pin))
        return PipResolution(
            pins=tuple(pins),
            late=tuple(sorted(late, key=self._spec.pip.named.index)),
            local_names=tuple(local_names),
            local_unresolved=len(local) < len(self._spec.pip.local),
        )

    def _run_resolver(
        self, run: Callable[[InstallCommand], StepResult], named: list[str], local: list[LocalPackage], refresh: bool
    ) -> StepResult:
        """Run `uv pip install --dry-run`."""
        words = ["pip", "install", "--dry-run", "--output-format=json", *(["--refresh"] if refresh else [])]
        words += [*self._options, *named, *map(_local_path, local)]
        constraints = _list_option("-c", [*self._constraints, *self._tool_pins])
        # A plug-in may require a project that is set aside, which must not come from an index in its place.
        set_aside = [package.project for package in self._spec.pip.local if package.project and package not in local]
        constraints += _list_option("--excludes", set_aside)
        script = f'RUST_LOG={LOG_UNREADABLE} "$UV" {shlex.join(words)}{constraints}'
        if "--prefer-binary" in self._spec.pip.options:
            script = f'{script} --only-binary :all: > "$TMPDIR/wheels" 2>&1 && cat "$TMPDIR/wheels" || {script}'
        script = f"exec 2>&1\n{script}"  # with two pipes, uv's text could land in the middle of its JSON
        result = run(self._make_command(script, PipResolution(), local))
        if not result.exit and find_unreadable_releases(result.output):
            self._confirm_refusal(result.output)
            if not refresh:
                return self._run_resolver(run, named, local, refresh=True)
        return result

    def _classify_failure(self, output: str) -> SetupError:
        return classify_uv_failure(output, partial(self._confirm_refusal, output))

    def _confirm_refusal(self, output: str) -> None:
        from envdoctor.packages.pip.index import confirm_refusal  # slow to import

        confirm_refusal(self.indexes, self._spec.pip.named, output)

    def _restore_credentials(self, pin: str) -> str:
        """Put back the credentials that the recipe's URL had. They are not cached with a pin."""
        # A server may have several logins, so the pin's own comes first. The last slash keeps out longer host names.
        for requirement in sorted(self._spec.pip.named, key=lambda each: canonical_name(each) != canonical_name(pin)):
            for address in re.findall(r"[\w+]+://[^/\s]*@[^/\s]*/", requirement):
                pin = pin.replace(remove_credentials(address), address)
        return pin

    def _make_command(
        self, script: str, resolution: PipResolution, local: Sequence[LocalPackage] = ()
    ) -> InstallCommand:
        files, script = {}, write_link_script(self._spec) + script
        for package in local:
            place = _place(package)
            files[place] = package.file
            if package.history:
                files[f"{place}.history"] = package.history
                script = write_restore_script(place, f"{place}.history") + script
        names = {*map(canonical_name, (*resolution.pins, *resolution.late)), *resolution.local_names}
        context = self._toolchain + ("" if self._spec.pip_isolation else " ".join(resolution.pins))
        tables = (
            f"[extra-build-variables.{name}]\nENVDOCTOR_TOOLCHAIN = {json.dumps(content_hash(context))}\n"
            for name in sorted(names)
        )
        variables = {
            "UV_SETTINGS": self.indexes.uv_tables() + "".join(tables),
            "UV_NO_PROGRESS": "1",
            "UV_NO_WRAP": "1",
            "UV_PYTHON_DOWNLOADS": "never",
        }
        return InstallCommand(
            script, self._classify_failure, files, variables, _PRELUDE, tuple(self.indexes.urls_without_credentials)
        )


def read_environment_indexes(spec: EnvironmentSpec) -> Indexes:
    """Return the user's indexes, combined with those that the recipe and its requirements files name."""
    given: defaultdict[str, list[str]] = defaultdict(list)
    for line in spec.pip.options:
        option = _INDEX_OPTION.match(line)
        if not option:
            continue
        flag, value = option[1], _expand_variables(option[2])
        unset = re.search(r"\$\{([A-Z0-9_]+)\}", value)
        if unset and "://" not in value:  # without this index, its packages would be asked of another
            raise Unavailable(f"the variable {unset[1]}, which names a package index, is not set")
        given[_LONG_FLAGS.get(flag, flag)].append(value if flag == "--trusted-host" else as_url(value))
    indexes = read_indexes((*spec.pip_index, *given["--extra-index-url"]))
    if given["--index"]:
        own = [indexes.find(url) or url for url in given["--index"]]
        indexes = replace(indexes, extra=tuple(dict.fromkeys((*own, *indexes.extra))), strategy="first-index")
    return replace(
        indexes,
        default=next(iter(given["--index-url"]), indexes.default),
        find_links=(*indexes.find_links, *given["--find-links"]),
        insecure_hosts=(*indexes.insecure_hosts, *given["--trusted-host"]),
    )


def list_tools(spec: EnvironmentSpec) -> set[str]:
    """Return the packages that stay at their newest under a low resolution.

    They are those at `latest`, and those with no floor beside a project: the lowest pytest says nothing about it.
    """
    if spec.resolution == HIGHEST:
        return set()
    if not spec.pip.local:
        return set(spec.pip.newest)
    bounded = {canonical_name(item) for item in spec.pip.named if re.search(r">|==|~=|@", item.partition(";")[0])}
    return set(map(canonical_name, spec.pip.named)) - bounded | set(spec.pip.newest)


def find_shell_variables(text: str) -> list[str]:
    """Return the name in each `${NAME}` that is set in this shell."""
    return [name for name in re.findall(r"\$\{([A-Z0-9_]+)\}", text) if os.environ.get(name)]


def _expand_variables(text: str) -> str:
    """Fill in each `${NAME}` that is set, as pip does. It is done this late so that no recipe stores a token."""
    for url in read_indexes().all if "${INDEX_" in text else ():
        text = text.replace(f"${{{name_index(url)}}}", url)
    for name in find_shell_variables(text):
        register_secret(os.environ[name])
        text = text.replace(f"${{{name}}}", os.environ[name])
    return text


def _place(package: LocalPackage) -> str:
    """Return where a package is copied. uv caches a build by its path, so the path changes with the content."""
    return f"{package.file.digest}{package.history.digest if package.history else ''}/{package.name}"


def _local_path(package: LocalPackage) -> str:
    return f"./{_place(package)}{package.extras}"


def _list_option(option: str, lines: list[str]) -> str:
    """Return the shell text that passes lines to uv as a file, with a space before it."""
    return f" {option} <(printf '%s\\n' {shlex.join(lines)})" if lines else ""
