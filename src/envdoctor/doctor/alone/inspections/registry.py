"""The order in which suspects are tried. An inspection yields suspects, and may add leads. It runs nothing itself."""

from collections.abc import Iterator

from envdoctor.doctor.alone import versions
from envdoctor.doctor.alone.inspections import builds, integrity, known, loader, requirements, settings, shadowing
from envdoctor.doctor.alone.model import Scene, Suspect

# These propose only what the failure points at.
_POINTED = [
    known.inspect,
    settings.inspect_machine,
    builds.inspect,
    shadowing.inspect_modules,
    integrity.inspect,
    shadowing.inspect_programs,
    settings.inspect_limits,
    loader.inspect,
    requirements.inspect,
    versions.propose_likely,
]
# These propose whatever the run used.
_GENERAL = [
    settings.inspect_variables,
    settings.inspect_dotfiles,
    settings.inspect_plugins,
    versions.propose_general,
]


def propose(scene: Scene, *, looks_everywhere: bool) -> Iterator[Suspect]:
    """Yield the suspects of a scene, the likeliest first."""
    for inspect in [*_POINTED, *_GENERAL] if looks_everywhere else _POINTED:
        yield from inspect(scene)
