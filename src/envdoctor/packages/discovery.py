"""Ask an index which versions a `discover` stands for."""

import logging
from collections.abc import Mapping

from packaging.version import Version

from envdoctor.errors import Unavailable
from envdoctor.matrix.axes import with_versions
from envdoctor.matrix.expand.cells import with_axis
from envdoctor.matrix.model import Axis, Discovered, Discovery, Matrix
from envdoctor.matrix.selectors import version_range
from envdoctor.packages.conda.installer import CondaInstaller
from envdoctor.packages.conda.target import host_target
from envdoctor.packages.pip.settings import read_indexes
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.packages.secrets import register_url, remove_credentials
from envdoctor.settings import Settings
from envdoctor.util.package_names import canonical_name
from envdoctor.util.versions import sort_key, sort_values

log = logging.getLogger(__name__)


def discover(
    matrix: Matrix, settings: Settings, *, fixed: Discovered | None = None, last: Discovered | None = None
) -> Matrix:
    """`fixed` lists are used without asking. `last` lists, from stored results, serve when an index is down."""
    answers = ResolutionCache(settings)
    for axis in matrix.axes.values():
        found = {}
        for name, value in axis.values.items():
            if value.discovery:
                given, stored = ((lists or {}).get(axis.name, {}).get(name) for lists in (fixed, last))
                found[name] = given or _versions(
                    matrix, axis, name, value.discovery, CondaInstaller(settings, answers), answers, stored
                )
        matrix = with_axis(matrix, with_versions(axis, found)) if found else matrix
    return matrix


def choose(releases: Mapping[str, bool], wanted: Discovery) -> list[str]:
    """`releases` says of each version whether it is yanked."""
    within = version_range(wanted.range, "version") if wanted.range else lambda _: True
    newest: dict[object, str] = {}
    for text in sort_values(releases, "version"):
        version: Version = sort_key(text, "version")  # type: ignore[assignment]
        if within(text) and (wanted.yanked or not releases[text]) and (wanted.prereleases or not version.is_prerelease):
            newest[
                {"release": version, "minor": (version.major, version.minor), "major": version.major}[wanted.each]
            ] = text
    return list(newest.values())[-wanted.last if wanted.last else 0 :]


def _versions(
    matrix: Matrix,
    axis: Axis,
    name: str,
    wanted: Discovery,
    conda: CondaInstaller,
    answers: ResolutionCache,
    stored: list[str] | None,
) -> list[str]:
    typed = [url for overlay in (matrix.shared, axis.values[name].overlay) for url in overlay.keys.get("pip_index", ())]
    indexes = read_indexes(tuple(register_url(url) for url in typed if "{{" not in url))

    def ask() -> dict[str, bool]:
        from envdoctor.packages.pip.index import releases

        if wanted.kind == "conda":
            return dict.fromkeys(conda.versions(host_target(), wanted.package), False)
        return releases(indexes, canonical_name(wanted.package))

    question = (
        "releases",
        wanted.kind,
        wanted.package,
        [remove_credentials(url) for url in (*indexes.all, *indexes.find_links)],
    )
    try:
        versions = choose(answers.get_or_compute(question, dict[str, bool], ask), wanted)
    except Unavailable as outage:
        versions = stored or choose(answers.last(question, dict[str, bool]) or {}, wanted)
        if not versions:
            raise Unavailable(
                f"Cannot discover versions of {wanted.package}, and no earlier list is kept: {outage}"
            ) from None
        log.warning("Cannot discover versions of %s, so the last list is used: %s", wanted.package, outage)
    if not versions:
        problems = matrix.problems()
        hint = "Check the name and the range; nightlies need prereleases: true."
        problems.add(
            (*axis.values[name].overlay.place, "discover"), f'no version of "{wanted.package}" fits. {hint}', key=True
        )
        raise problems.error()
    return versions
