"""Read what is installed in a finished environment. The lock records this, not what was requested."""

import re

import msgspec

from envdoctor.engines.common import ACTIVATE
from envdoctor.errors import SetupError
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import SYSTEM_PYTHON, EnvironmentSpec, FileRef
from envdoctor.packages.apt.settings import parse_dpkg_query
from envdoctor.packages.conda.installer import CondaPackage
from envdoctor.packages.pip.installer import PipResolution
from envdoctor.privacy.redaction import clean_urls
from envdoctor.results.model import Lock
from envdoctor.supervisor.protocol import SITE_MARK

# Either one names the folders of an environment's pip packages, for a step with `list_packages`.
LIST_PACKAGES = (
    f'printf "{SITE_MARK}%s\\n" "${{VIRTUAL_ENV:-${{CONDA_PREFIX:-/nonexistent}}}}"/lib/python*/site-packages\n'
)
_LIST_SYSTEM_PACKAGES = f"""\
python -I -c 'import sys; print("".join("{SITE_MARK}%s\\n" % folder for folder in sys.path))'
python -I -c 'import platform; print("python", platform.python_version())'
"""
SCRIPT = rf"""{{ {ACTIVATE}; }} >/dev/null 2>&1
for name in $(compgen -e); do printf '\0%s=%s' "$name" "${{!name}}"; done; printf '\0\n'
"""
_SHELL_VARIABLES = {"HOME", "TMPDIR", "PWD", "OLDPWD", "SHLVL", "_", "HOSTNAME"}


class Inventory(msgspec.Struct, frozen=True):
    """An environment's variables and packages. `built` names the pip packages that were built from source."""

    variables: dict[str, str]
    apt: dict[str, str]
    pip: dict[str, str]
    built: list[str]
    system_python: str | None = None
    local_requires: list[str] = []


def script_for(spec: EnvironmentSpec) -> str:
    """Return the script that lists an environment's variables and packages."""
    return SCRIPT + (_LIST_SYSTEM_PACKAGES if spec.python == SYSTEM_PYTHON else LIST_PACKAGES)


def read_inventory(result: StepResult) -> Inventory:
    """Parse the output of SCRIPT."""
    if result.exit:
        raise SetupError("the finished environment could not be read", result.output)
    _, *assignments, listing = result.output.split("\0")
    pairs = (assignment.split("=", 1) for assignment in assignments)
    variables = {name: value for name, value in pairs if name not in _SHELL_VARIABLES}
    pip = {name: record["version"] for name, record in result.installed.items()}
    built = [name for name, record in result.installed.items() if record["built_from_source"]]
    local = [record for record in result.installed.values() if (record["source"] or "").startswith("/")]
    requires = [clean_urls(line) for record in local for line in record["requires"]]
    python = re.search(r"^python (\S+)$", listing, re.MULTILINE)
    return Inventory(variables, parse_dpkg_query(listing), pip, sorted(built), python[1] if python else None, requires)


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
        local_requires=inventory.local_requires,
    )
