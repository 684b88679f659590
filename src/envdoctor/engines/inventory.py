"""Read what a finished environment holds. The lock records this, not what was asked for."""

import re

import msgspec

from envdoctor.engines.build import ACTIVATE
from envdoctor.errors import SetupError
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import FileRef
from envdoctor.packages.conda.installer import CondaPackage
from envdoctor.packages.pip.installer import PipResolution
from envdoctor.results.model import Lock
from envdoctor.util.package_names import canonical_name

DEBIAN_PACKAGES = r"dpkg-query -W -f 'apt ${db:Status-Abbrev}${Package} ${Version}\n' 2>/dev/null || true"
SCRIPT = rf"""{{ {ACTIVATE}; }} >/dev/null 2>&1
for name in $(compgen -e); do printf '\0%s=%s' "$name" "${{!name}}"; done; printf '\0\n'
shopt -s nullglob
site="${{VIRTUAL_ENV:-${{CONDA_PREFIX:-/nonexistent}}}}"
for file in "$site"/lib/python*/site-packages/{{*.dist-info/METADATA,*.egg-info/PKG-INFO}}; do
  name= version=
  while IFS=$': \r' read -r key value && [[ -z $name || -z $version ]]; do
    case $key in Name) name=$value;; Version) version=$value;; esac
  done < "$file"
  echo "pip $name $version $([ -e "${{file%/*}}/uv_build.json" ] && echo built)"
done
"""
_OF_THE_SHELL = {"HOME", "TMPDIR", "PWD", "OLDPWD", "SHLVL", "_", "HOSTNAME"}


class Inventory(msgspec.Struct, frozen=True):
    variables: dict[str, str]
    apt: dict[str, str]
    pip: dict[str, str]
    built: list[str]


def debian_packages(text: str) -> dict[str, str]:
    return dict(re.findall(r"^apt [ih]i\s*(\S+) (\S+)$", text, re.MULTILINE))


def read_inventory(observed: StepResult) -> Inventory:
    if observed.exit:
        raise SetupError("the finished environment could not be read", observed.output)
    _, *assignments, listing = observed.output.split("\0")
    variables = dict(assignment.split("=", 1) for assignment in assignments)
    installed = re.findall(r"^pip (\S+) (\S+) (built)?", listing, re.MULTILINE)
    return Inventory(
        {name: value for name, value in variables.items() if name not in _OF_THE_SHELL},
        debian_packages(listing),
        {canonical_name(name): version for name, version, _ in installed},
        sorted({canonical_name(name) for name, _, built in installed if built}),
    )


def lock_of(
    inventory: Inventory, conda: list[CondaPackage], resolution: PipResolution, sources: dict[str, FileRef]
) -> Lock:
    return Lock(
        conda={package.name_in_lock: package.version for package in conda},
        conda_builds={package.name_in_lock: package.build for package in conda},
        pip=inventory.pip,
        pip_pins=list(resolution.pins),
        built_from_source=sorted({*inventory.built, *resolution.local_names}),
        commits={name: str(file.ref) for name, file in sources.items() if file.git},
    )
