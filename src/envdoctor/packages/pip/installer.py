"""pip requirements through uv: the commands for any engine to run inside the target, and what their output means."""

import json
import re
import shlex
from collections.abc import Callable
from functools import cached_property

import msgspec
from msgspec.structs import replace

from envdoctor.errors import BuildFailed, Uninstallable
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import EnvironmentSpec, FileRef, LocalPackage
from envdoctor.packages.command import InstallCommand
from envdoctor.packages.pip.settings import Indexes, as_url, read_indexes
from envdoctor.packages.pip.uv_output import FAILED_BUILD, NOT_FOUND, PLANNED, explain
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.packages.secrets import register_url, remove_credentials
from envdoctor.util.fs import content_hash
from envdoctor.util.package_names import canonical_name

_INDEX_OPTION = re.compile(r"(-i|--index-url|--extra-index-url|-f|--find-links)[ =](\S+)")
_MAX_FILES_COMPILED = 300

# Offline, uv installs what it has cached without asking the index again. It caches a wheel built from source by the
# build variables in its settings, so naming the toolchain there keeps one compiler's build out of another's cell.
_PRELUDE = """\
export UV_CONFIG_FILE="$TMPDIR/uv.toml"
printf %s "$UV_SETTINGS" > "$UV_CONFIG_FILE"
unset UV_SETTINGS UV_DEFAULT_INDEX UV_INDEX
uv() {
  "$UV" --offline "$@" > "$TMPDIR/offline" 2>&1 && return
  if grep -qiE 'offline|connectivity is disabled|network was disabled|in the cache' "$TMPDIR/offline"
  then "$UV" "$@"
  else cat "$TMPDIR/offline"; return 1
  fi
}
"""
# No attempt can leave bytecode for the next, so it pays to compile a small environment, though not a large one.
_COMPILE_IF_SMALL = f"""\
site=("${{VIRTUAL_ENV:-$CONDA_PREFIX}}"/lib/python*/site-packages)
(( $(find "$site" -name '*.py' | wc -l) > {_MAX_FILES_COMPILED} )) || python -m compileall -qq "$site" || true
"""


class PipResolution(msgspec.Struct, frozen=True):
    """`late` requirements could not be resolved before the pins were in place, as they build against them."""

    pins: tuple[str, ...] = ()
    late: tuple[str, ...] = ()
    local_names: tuple[str, ...] = ()
    local_unresolved: bool = False


class PipInstaller:
    def __init__(self, spec: EnvironmentSpec, toolchain: str, conda_versions: dict[str, str]) -> None:
        """`toolchain` names all that lies under pip. `conda_versions` are packages that pip must not replace."""
        self._spec = spec
        self._toolchain = toolchain
        self._constraints = [*spec.pip.constraints, *(f"{name}=={version}" for name, version in conda_versions.items())]
        for requirement in spec.pip.named:
            for url in re.findall(r"[\w+]+://\S+", requirement):
                register_url(url)

    @cached_property
    def indexes(self) -> Indexes:
        return indexes_for(self._spec)

    def resolve(
        self, answers: ResolutionCache, run: Callable[[InstallCommand], StepResult], *, refresh: bool
    ) -> PipResolution:
        sources = [remove_credentials(url) for url in (*self.indexes.all, *self.indexes.find_links)]
        spec = self._spec
        question = ("pip", self._toolchain, spec.pip, self._options, spec.pip_isolation, sources, self.indexes.strategy)
        return answers.get_or_compute(question, PipResolution, lambda: self._resolve(run, refresh))

    def commands(self, resolution: PipResolution, *, layered: bool) -> dict[str, InstallCommand]:
        """By title: the pinned packages, then whatever is built against them.

        `layered` installs first what the recipe does not name, which cells have in common more often.
        """
        pins = [self._with_login(pin) for pin in resolution.pins]
        install = shlex.join(["uv", "pip", "install", *self._options])
        listed = [canonical_name(requirement) for requirement in self._spec.pip.named]
        commands = {}
        if self._spec.pip_isolation:
            first = [pin for pin in pins if layered and canonical_name(pin) not in listed]
            groups = {"pip dependencies": first, "pip packages": [pin for pin in pins if pin not in first]}
            commands = {
                title: f"{install} --no-deps {shlex.join(group)}\n{_COMPILE_IF_SMALL}"
                for title, group in groups.items()
                if group
            }
        elif pins:
            pins.sort(key=lambda pin: listed.index(canonical_name(pin)) if canonical_name(pin) in listed else -1)
            commands["pip packages"] = (
                f"sources=()\nfor pin in {shlex.join(pins)}; do\n"
                f'  {install} --no-deps --only-binary :all: "$pin" >/dev/null 2>&1 || sources+=("$pin")\ndone\n'
                f'for pin in "${{sources[@]}}"; do {install} --no-deps --no-build-isolation "$pin"; done'
            )
        built = {title: self._command(script, resolution, {}) for title, script in commands.items()}
        if late := [*resolution.late, *map(_path_of, self._spec.pip.local)]:
            exact = [pin for pin in pins if " @ " not in pin]
            flags = _constraining([*exact, *self._constraints]) + (
                "" if self._spec.pip_isolation else " --no-build-isolation"
            )
            # A project's copy has no .git to read its version from.
            version = "export SETUPTOOLS_SCM_PRETEND_VERSION=0\n" if resolution.local_unresolved else ""
            script = version + "\n".join(f"{install}{flags} {shlex.quote(item)}" for item in late)
            built["local packages"] = self._command(script, resolution, self._files(self._spec.pip.local))
        return built

    def unresolved(self) -> InstallCommand:
        """One command that resolves as it installs, for a Dockerfile that is built elsewhere."""
        spec = self._spec
        words = ["uv", "pip", "install", *self._options, *([] if spec.pip_isolation else ["--no-build-isolation"])]
        words += [word for line in spec.pip.options if _INDEX_OPTION.match(line) for word in line.split()]
        words += [word for url in spec.pip_index for word in ("--index", url, "--index-strategy=unsafe-best-match")]
        script = shlex.join([*words, *spec.pip.named, *map(_path_of, spec.pip.local)]) + _constraining(
            self._constraints
        )
        return self._command(script, PipResolution(), self._files(spec.pip.local))

    @cached_property
    def _options(self) -> list[str]:
        typed = [word for line in self._spec.pip.options if not _INDEX_OPTION.match(line) for word in line.split()]
        typed += ["--no-index"] if self.indexes.default is None and "--no-index" not in typed else []
        typed += ["--only-binary", ":all:"] if self._spec.pip_wheels_only else []
        return typed + (["--exclude-newer", self._spec.as_of] if self._spec.as_of else [])

    def _resolve(self, run: Callable[[InstallCommand], StepResult], refresh: bool) -> PipResolution:
        named, local = list(self._spec.pip.named), list(self._spec.pip.local)
        late: list[str] = []
        first = next((canonical_name(item) for item in named if "://" not in item), "pip")
        if sum(not url.startswith("file:") for url in self.indexes.all) > 1:
            self._require_answers(first)
        planned: list[str] = []
        while named or local:
            words = ["pip", "install", "--dry-run", *(["--refresh"] if refresh else []), *self._options]
            script = f'"$UV" {shlex.join([*words, *named, *map(_path_of, local)])}{_constraining(self._constraints)}'
            observed = run(self._command(script, PipResolution(), self._files(tuple(local))))
            if not observed.exit:
                planned = PLANNED.findall(observed.output)
                break
            error = explain(observed.output)
            failed = FAILED_BUILD.search(observed.output)
            culprits = [item for item in named if failed and canonical_name(item) == canonical_name(failed[1])]
            if isinstance(error, BuildFailed) and local:
                local.clear()
            elif isinstance(error, Uninstallable) and culprits and not self._spec.pip_isolation:
                late += culprits
                named = [item for item in named if item not in culprits]
            else:
                for missing in NOT_FOUND.findall(observed.output)[:1]:
                    self._require_answers(canonical_name(missing))
                raise error
        is_local = re.compile("|".join(["$^", *(str(package.file.digest) for package in local)])).search
        return PipResolution(
            pins=tuple(remove_credentials(pin) for pin in planned if not is_local(pin)),
            late=tuple(sorted(late, key=self._spec.pip.named.index)),
            local_names=tuple(canonical_name(pin) for pin in planned if is_local(pin)),
            local_unresolved=len(local) < len(self._spec.pip.local),
        )

    def _require_answers(self, project: str) -> None:
        from envdoctor.packages.pip.index import require_answers

        require_answers(self.indexes, project)

    def _with_login(self, pin: str) -> str:
        typed = (url for item in self._spec.pip.named for url in re.findall(r"[\w+]+://[^/\s]*@[^/\s]*", item))
        for start in typed:
            pin = pin.replace(remove_credentials(start), start)
        return pin

    def _files(self, packages: tuple[LocalPackage, ...]) -> dict[str, FileRef]:
        return {f"{package.file.digest}/{package.name}": package.file for package in packages}

    def _command(self, script: str, resolution: PipResolution, files: dict[str, FileRef]) -> InstallCommand:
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
        return InstallCommand(script, explain, files, variables, _PRELUDE)


def indexes_for(spec: EnvironmentSpec) -> Indexes:
    typed = [(option[1], as_url(option[2])) for line in spec.pip.options if (option := _INDEX_OPTION.match(line))]
    indexes = read_indexes((*spec.pip_index, *(url for flag, url in typed if flag == "--extra-index-url")))
    return replace(
        indexes,
        default=next((url for flag, url in typed if flag in ("-i", "--index-url")), indexes.default),
        find_links=(*indexes.find_links, *(url for flag, url in typed if flag in ("-f", "--find-links"))),
    )


def _path_of(package: LocalPackage) -> str:
    return f"./{package.file.digest}/{package.name}{package.extras}"


def _constraining(constraints: list[str]) -> str:
    return f" -c <(printf '%s\\n' {shlex.join(constraints)})" if constraints else ""
