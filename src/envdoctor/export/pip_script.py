"""Write the uv commands that install a stored cell's pip packages."""

import re
import shlex

from envdoctor.export.privacy import is_public
from envdoctor.matrix.recipe import EnvironmentSpec
from envdoctor.results.model import Lock
from envdoctor.util.package_names import canonical_name

_INDEX_OPTION = re.compile(r"(-i|--index-url|--extra-index-url|-f|--find-links)[ =](.+)")


def format_pip_script(spec: EnvironmentSpec, lock: Lock, notes: list[str]) -> str:
    """Return commands to run in the export's folder. What they cannot carry over is added to `notes`."""
    install = shlex.join(["uv", "pip", "install", "--compile-bytecode", *_list_options(spec, lock, notes)])
    pins = [_make_public(pin, lock, notes) for pin in lock.pip_pins]
    pinned = set(map(canonical_name, pins))
    late = []
    if not spec.pip_isolation:
        # Source packages are built against the wheels, in the recipe's order.
        order = [canonical_name(item) for item in spec.pip.named]
        built = [pin for pin in pins if canonical_name(pin) in lock.built_from_source]
        built.sort(key=lambda pin: order.index(canonical_name(pin)) if canonical_name(pin) in order else -1)
        pins = [pin for pin in pins if pin not in built]
        late += [f"--no-deps {shlex.quote(pin)}" for pin in built]
        unresolved = [item for item in spec.pip.named if canonical_name(item) in lock.pip.keys() - pinned]
        late += [f'"${{locked[@]}}" {shlex.quote(_make_public(item, lock, notes))}' for item in unresolved]
    for package in spec.pip.local:
        late.append(f'"${{locked[@]}}" {shlex.quote(f"./packages/{package.name}{package.extras}")}')

    lines = [" \\\n  ".join([f"{install} --no-deps", *map(shlex.quote, pins)])] if pins else []
    if any("locked" in arguments for arguments in late):
        versions = shlex.join(f"{name}=={version}" for name, version in lock.pip.items() if version != "0")
        lines += ["constraints=$(mktemp)", f"printf '%s\\n' {versions} > \"$constraints\""]
        lines.append("locked=(--no-deps)" if "--no-deps" in spec.pip.options else 'locked=(-c "$constraints")')
    if "0" in lock.pip.values():
        lines.append("export SETUPTOOLS_SCM_PRETEND_VERSION=0  # the copy of the project has no .git")
    isolation = "" if spec.pip_isolation else " --no-build-isolation"
    lines += [f"{install}{isolation} {arguments}" for arguments in late]
    return "\n".join(lines)


def _list_options(spec: EnvironmentSpec, lock: Lock, notes: list[str]) -> list[str]:
    """Return the recipe's public indexes, and the options that still matter once every version is pinned."""
    indexes = [("--extra-index-url", url) for url in spec.pip_index]
    options = []
    for line in dict.fromkeys(spec.pip.options):
        index = _INDEX_OPTION.match(line)
        if index:
            indexes.append((index[1], index[2]))
        elif line.startswith(("--no-binary", "--only-binary")):
            options += line.split()
    public = [(flag, url) for flag, url in indexes if is_public(url)]
    if public != indexes:
        notes.append("A private or local package index is left out. Set UV_INDEX if a package is not on PyPI.")
    for flag, url in public:
        options += [flag, url]
    if public:
        options.append("--index-strategy=unsafe-best-match")
    if spec.pip_wheels_only:
        options += ["--only-binary", ":all:"]
    if spec.as_of and lock.built_from_source:  # for their build requirements
        options += ["--exclude-newer", spec.as_of]
    return options


def _make_public(requirement: str, lock: Lock, notes: list[str]) -> str:
    """Return the requirement, with its version in place of an address that others cannot use."""
    _, _, url = requirement.partition("@")
    if not url or is_public(url.strip()):
        return requirement
    name = canonical_name(requirement)
    notes.append(f"{name} came from a private or local address. The export asks the index for the same version.")
    return f"{name}=={lock.pip[name]}" if name in lock.pip else name
