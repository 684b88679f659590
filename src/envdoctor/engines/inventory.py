"""Read what is installed in a finished environment. The lock records this, not what was requested."""

import re

import msgspec

from envdoctor.engines.build import ACTIVATE
from envdoctor.errors import SetupError
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import SYSTEM_PYTHON, EnvironmentSpec, FileRef
from envdoctor.packages.apt.manager import parse_dpkg_query
from envdoctor.packages.conda.installer import CondaPackage
from envdoctor.packages.pip.installer import PipResolution
from envdoctor.results.model import Lock
from envdoctor.util.package_names import canonical_name

SCRIPT = rf"""{{ {ACTIVATE}; }} >/dev/null 2>&1
for name in $(compgen -e); do printf '\0%s=%s' "$name" "${{!name}}"; done; printf '\0\n'
shopt -s nullglob
[ "$sites" ] || sites=("${{VIRTUAL_ENV:-${{CONDA_PREFIX:-/nonexistent}}}}"/lib/python*/site-packages)
for site in "${{sites[@]}}"; do for file in "$site"/{{*.dist-info/METADATA,*.egg-info/PKG-INFO}}; do
  name= version=
  while IFS=$': \r' read -r key value && [[ -z $name || -z $version ]]; do
    case $key in Name) name=$value;; Version) version=$value;; esac
  done < "$file"
  echo "pip $name $version $([ -e "${{file%/*}}/uv_build.json" ] && echo built)"
done; done
"""
# The first folder on Python's path is listed last, so that its packages win.
_SYSTEM_PYTHON_SCRIPT = f"""\
mapfile -t sites < <(python -I -c 'import sys; print(*sys.path[::-1], sep="\\n")')
{SCRIPT}python -I -c 'import platform; print("python", platform.python_version())'
"""
_SHELL_VARIABLES = {"HOME", "TMPDIR", "PWD", "OLDPWD", "SHLVL", "_", "HOSTNAME"}


class Inventory(msgspec.Struct, frozen=True):
    """An environment's variables and packages. `built` names the pip packages that were built from source."""

    variables: dict[str, str]
    apt: dict[str, str]
    pip: dict[str, str]
    built: list[str]
    system_python: str | None = None


def script_for(spec: EnvironmentSpec) -> str:
    """Return the script that lists an environment's variables and packages."""
    return _SYSTEM_PYTHON_SCRIPT if spec.python == SYSTEM_PYTHON else SCRIPT


def read_inventory(result: StepResult) -> Inventory:
    """Parse the output of SCRIPT."""
    if result.exit:
        raise SetupError("the finished environment could not be read", result.output)
    _, *assignments, listing = result.output.split("\0")
    variables = {}
    for assignment in assignments:
        name, value = assignment.split("=", 1)
        if name not in _SHELL_VARIABLES:
            variables[name] = value
    pip = {}
    built = set()
    for name, version, was_built in re.findall(r"^pip (\S+) (\S+) (built)?", listing, re.MULTILINE):
        pip[canonical_name(name)] = version
        if was_built:
            built.add(canonical_name(name))
    python = re.search(r"^python (\S+)$", listing, re.MULTILINE)
    return Inventory(variables, parse_dpkg_query(listing), pip, sorted(built), python[1] if python else None)


def make_lock(
    inventory: Inventory, conda: list[CondaPackage], resolution: PipResolution, sources: dict[str, FileRef]
) -> Lock:
    """Return the parts of the lock that both engines record."""
    return Lock(
        conda={package.name_in_lock: package.version for package in conda},
        conda_builds={package.name_in_lock: package.build for package in conda},
        pip=inventory.pip,
        pip_pins=list(resolution.pins),
        built_from_source=sorted({*inventory.built, *resolution.local_names}),
        commits={name: str(file.ref) for name, file in sources.items() if file.git},
        system_python=inventory.system_python,
    )
