"""Look up the apt package of a missing shared library that the built-in table lacks."""

import re
from contextlib import suppress

from envdoctor.engines.protocol import BuiltEnvironment, Engine
from envdoctor.errors import EnvdoctorError
from envdoctor.evidence.hints import add_hint
from envdoctor.evidence.missing_libraries import describe_apt_packages, find_missing_library
from envdoctor.matrix.recipe import Recipe
from envdoctor.packages.apt.contents import LibraryIndex
from envdoctor.results.model import CellResult
from envdoctor.supervisor.protocol import Step

# An image's name does not say what it is built on, so the environment itself is asked.
_READ_RELEASE = '. /etc/os-release; echo "release $ID $VERSION_CODENAME $(/usr/bin/dpkg --print-architecture)"'
_RELEASE = re.compile(r"^release (debian|ubuntu) ([a-z]+) ([a-z0-9]+)$", re.MULTILINE)


def add_library_hint(
    result: CellResult, engine: Engine, environment: BuiltEnvironment, recipe: Recipe, index: LibraryIndex
) -> CellResult:
    """Return the result with the library's packages after its summary, or unchanged if they cannot be found."""
    library = find_missing_library(result.summary)
    if not library or (result.error and result.error.hint):
        return result
    with suppress(EnvdoctorError, OSError):
        attempt = engine.attempt(environment, recipe, [Step(script=_READ_RELEASE, timeout=20)])
        if release := _RELEASE.search(attempt.steps[-1].output):
            system, codename, architecture = release[1].title(), release[2], release[3]
            if packages := index.find_packages(library, system, codename, architecture):
                return add_hint(result, describe_apt_packages(system, codename, packages))
    return result
