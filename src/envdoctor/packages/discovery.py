"""Ask an index which versions a `discover` stands for."""

import logging
from collections.abc import Mapping

from packaging.version import Version

from envdoctor.errors import Unavailable
from envdoctor.matrix.axes import with_versions
from envdoctor.matrix.expand import with_axis
from envdoctor.matrix.model import Axis, Discovered, Discovery, Matrix
from envdoctor.matrix.order import in_order, rank
from envdoctor.matrix.requirements import name_of
from envdoctor.matrix.selectors import version_range
from envdoctor.packages.answers import Answers
from envdoctor.packages.conda import Conda
from envdoctor.packages.pip_settings import read_indexes
from envdoctor.packages.secrets import note_url, without_credentials
from envdoctor.packages.this_machine import conda_target
from envdoctor.settings import Settings

log = logging.getLogger(__name__)


def discover(
    matrix: Matrix, settings: Settings, *, fixed: Discovered | None = None, last: Discovered | None = None
) -> Matrix:
    """`fixed` lists are used without asking. `last` lists, from stored results, serve when an index is down."""
    answers = Answers(settings)
    for axis in matrix.axes.values():
        found = {}
        for name, value in axis.values.items():
            if value.discovery:
                given, stored = ((lists or {}).get(axis.name, {}).get(name) for lists in (fixed, last))
                found[name] = given or _versions(
                    matrix, axis, name, value.discovery, Conda(settings, answers), answers, stored
                )
        matrix = with_axis(matrix, with_versions(axis, found)) if found else matrix
    return matrix


def choose(releases: Mapping[str, bool], wanted: Discovery) -> list[str]:
    """`releases` says of each version whether it is yanked."""
    within = version_range(wanted.range, "version") if wanted.range else lambda _: True
    newest: dict[object, str] = {}
    for text in in_order(releases, "version"):
        version: Version = rank(text, "version")  # type: ignore[assignment]
        if within(text) and (wanted.yanked or not releases[text]) and (wanted.prereleases or not version.is_prerelease):
            newest[
                {"release": version, "minor": (version.major, version.minor), "major": version.major}[wanted.each]
            ] = text
    return list(newest.values())[-wanted.last if wanted.last else 0 :]


def _versions(
    matrix: Matrix, axis: Axis, name: str, wanted: Discovery, conda: Conda, answers: Answers, stored: list[str] | None
) -> list[str]:
    typed = [url for overlay in (matrix.shared, axis.values[name].overlay) for url in overlay.keys.get("pip_index", ())]
    indexes = read_indexes(tuple(note_url(url) for url in typed if "{{" not in url))

    def ask() -> dict[str, bool]:
        from envdoctor.packages.pip_index import releases

        if wanted.kind == "conda":
            return dict.fromkeys(conda.versions(conda_target(), wanted.package), False)
        return releases(indexes, name_of(wanted.package))

    question = (
        "releases",
        wanted.kind,
        wanted.package,
        [without_credentials(url) for url in (*indexes.all, *indexes.find_links)],
    )
    try:
        versions = choose(answers.ask(question, dict[str, bool], ask), wanted)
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
