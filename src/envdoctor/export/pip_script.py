"""Write the uv commands that install a stored cell's pip packages."""

import re
import shlex

from envdoctor.matrix.git_history import VERSION_VARIABLES
from envdoctor.matrix.recipe import EnvironmentSpec, LocalPackage
from envdoctor.packages.conda.compilers import write_link_script
from envdoctor.packages.pip.settings import is_pypi, read_indexes
from envdoctor.privacy.redaction import is_public
from envdoctor.results.model import Lock
from envdoctor.util.package_syntax import canonical_name

_INDEX_OPTION = re.compile(r"(-i|--index|--index-url|--extra-index-url|-f|--find-links)[ =](.+)")
# Without the index, PyPI would be asked for names that a stranger may have taken there.
_ASK_FOR_INDEX = """\
if [ -z "${UV_INDEX-}${UV_DEFAULT_INDEX-}${UV_INDEX_URL-}" ]; then
  echo "It was measured with a private index. Set UV_INDEX to yours," >&2
  echo "or to https://pypi.org/simple if you know each package here to be the one on PyPI." >&2
  exit 2
fi"""


def format_pip_script(spec: EnvironmentSpec, lock: Lock, notes: list[str]) -> str:
    """Return commands to run in the export's folder. What they cannot carry over is added to `notes`."""
    options, has_private_index = _list_options(spec, lock)
    install = shlex.join(["uv", "pip", "install", "--compile-bytecode", *options])
    pins = [_make_public(pin, lock, notes) for pin in lock.pip_pins]
    pinned = set(map(canonical_name, pins))
    late = []
    if not spec.pip_isolation:
        # Source packages are built against the wheels, in the recipe's order.
        order = [canonical_name(item) for item in spec.pip.named]
        built = [pin for pin in pins if canonical_name(pin) in lock.built_from_source]
        built.sort(key=lambda pin: order.index(canonical_name(pin)) if canonical_name(pin) in order else -1)
        pins = [pin for pin in pins if pin not in built]
        late += [f"--no-deps {_quote_pin(pin)}" for pin in built]
        unresolved = [item for item in spec.pip.named if canonical_name(item) in lock.pip.keys() - pinned]
        late += [f'"${{locked[@]}}" {_quote_pin(_make_public(item, lock, notes))}' for item in unresolved]

    lines = [" \\\n  ".join([f"{install} --no-deps", *map(_quote_pin, pins)])] if pins else []
    if has_private_index or any(not is_pypi(url) for url in read_indexes().remote):
        notes.append("A private or local package index is left out, so run.sh stops unless you set UV_INDEX.")
        lines.insert(0, _ASK_FOR_INDEX)
    if spec.pip.local or any("locked" in arguments for arguments in late):
        unlocked = {name for name, version in lock.pip.items() if version == "0"}
        unlocked |= {str(package.project) for package in spec.pip.local if package.history}
        versions = shlex.join(f"{name}=={version}" for name, version in lock.pip.items() if name not in unlocked)
        lines += ["constraints=$(mktemp)", f"printf '%s\\n' {versions} > \"$constraints\""]
        lines.append("locked=(--no-deps)" if "--no-deps" in spec.pip.options else 'locked=(-c "$constraints")')
    if "0" in lock.pip.values():
        lines.append("export SETUPTOOLS_SCM_PRETEND_VERSION=0  # the copy of the project has no .git")
    isolation = "" if spec.pip_isolation else " --no-build-isolation"
    lines += [f"{install}{isolation} {arguments}" for arguments in late]
    for package in spec.pip.local:
        path = shlex.quote(f"./packages/{package.name}{package.extras}")
        lines.append(f'{_state_version(package, lock, notes)}{install}{isolation} "${{locked[@]}}" {path}')
    return write_link_script(spec) + "\n".join(lines)


def _state_version(package: LocalPackage, lock: Lock, notes: list[str]) -> str:
    """Return the variables that tell a build the version which it would ask git for. No history is exported."""
    if not package.history:
        return ""
    notes.append(f"packages/{package.name} has no git history, so its build may lack data files or its version.")
    version = shlex.quote(lock.pip.get(str(package.project), "0"))
    return "".join(f"{name}={version} " for name in VERSION_VARIABLES)


def _list_options(spec: EnvironmentSpec, lock: Lock) -> tuple[list[str], bool]:
    """Return the options that still matter once every version is pinned, and whether a private index is left out."""
    indexes = [("--extra-index-url", url) for url in spec.pip_index]
    options = []
    for line in dict.fromkeys(spec.pip.options):
        index = _INDEX_OPTION.match(line)
        if index:
            indexes.append((index[1], index[2]))
        elif line.startswith(("--no-binary", "--only-binary")):
            options += line.split()
    public = [(flag, url) for flag, url in indexes if is_public(url)]
    for flag, url in public:
        options += [flag, url]
    if public and public == indexes and all(flag != "--index" for flag, _ in public):
        options.append("--index-strategy=unsafe-best-match")
    if spec.pip_wheels_only:
        options += ["--only-binary", ":all:"]
    if spec.as_of and lock.built_from_source:  # for their build requirements
        options += ["--exclude-newer", spec.as_of]
    return options, public != indexes


def _make_public(requirement: str, lock: Lock, notes: list[str]) -> str:
    """Return the requirement, without an address that others cannot use. Its name on an index may be a stranger's."""
    _, _, url = requirement.partition("@")
    if not url or is_public(url.strip()):
        return requirement
    name = canonical_name(requirement)
    package = f"{name} {lock.pip.get(name, '')}".strip()
    notes.append(f"{package} came from a private or local address. Give its URL as {_name_url_variable(name)}.")
    return f"{name} @"


def _name_url_variable(package: str) -> str:
    """Return the variable that gives the export a private package's address."""
    return "URL_OF_" + re.sub(r"\W", "_", package, flags=re.ASCII).upper()


def _quote_pin(pin: str) -> str:
    if not pin.endswith(" @"):
        return shlex.quote(pin)
    variable = _name_url_variable(pin.removesuffix(" @"))
    return f'''{shlex.quote(f"{pin} ")}"${{{variable}:?set it to the URL of this private package}}"'''
