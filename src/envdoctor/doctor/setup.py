"""Choose and open what runs the trials of two sides."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from envdoctor.doctor import folder
from envdoctor.doctor.diagnosis import Diagnosis
from envdoctor.doctor.mixer import Mixer
from envdoctor.doctor.model import Side, Trials
from envdoctor.engines.build import Resolvers
from envdoctor.engines.choose import open_engine
from envdoctor.errors import EnvdoctorError
from envdoctor.runner.options import RunOptions
from envdoctor.search.causes.model import End
from envdoctor.search.oracle import Run

log = logging.getLogger(__name__)


class Setup(Struct):
    """What a diagnosis has open. Closing `engines` stops the trials, and only then may `leftovers` be closed."""

    engines: ExitStack = field(default_factory=ExitStack)
    leftovers: ExitStack = field(default_factory=ExitStack)
    # What runs the command in a real environment as it is, for each end that is not yet known to be just that.
    real: dict[End, Callable[[], Run]] = {}
    # Takes some variables from the good one. It returns False if there are no more to take.
    clean_good_shell: Callable[[], bool] = lambda: False
    # Returns sentences on the real environments, and the files of the user's that trials may have changed.
    inspect: Callable[[], tuple[list[str], list[str]]] = lambda: ([], [])


def open_trials(diagnosis: Diagnosis, options: RunOptions, resolvers: Resolvers, scratch: Path, setup: Setup) -> Trials:
    """Return trials that edit a real environment where there is one, and else that rebuild the sides."""
    good, bad, recipe = diagnosis.good, diagnosis.bad, diagnosis.recipe
    copy_folder = cache(partial(folder.copy_current_folder, scratch / "folder"))
    if good.image and bad.image:
        from envdoctor.doctor.images.trials import ImageTrials

        if options.engine == "local":
            raise EnvdoctorError("Two images need a container engine. Leave out --engine local.")
        log.info("Comparing the images.")
        return setup.engines.enter_context(closing(ImageTrials(good, bad, recipe, options.settings, copy_folder())))
    if good.is_real or bad.is_real:
        from envdoctor.doctor.real.sides import RealSides
        from envdoctor.doctor.real.trials import RealTrials

        real = RealSides({"good": good, "bad": bad}, recipe, resolvers, scratch, setup.engines, copy_folder)
        setup.real = {end: partial(real.run, end) for end in real.environments}
        setup.clean_good_shell, setup.inspect = real.clean_good_shell, real.inspect
        if _can_edit(*((good, bad) if good.is_real else (bad, good)), options.engine):
            if good.source in ("date", "search") or bad.source == "lock":
                setup.real = {}
            return RealTrials(real, resolvers)
    diagnosis.is_rebuilt = True
    return _open_rebuilt(diagnosis, options, resolvers, copy_folder(), setup)


def _can_edit(real: Side, other: Side, engine: str) -> bool:
    """Return whether edits to a real side can make the other."""
    if other.is_real or other.source == "search" or real.source == "lock":
        return True
    if real.image:
        return bool(real.python) and real.has_series_of(other) and not other.conda
    # Docker keeps a stranger's packages away from this machine.
    has_conda_for_it = not other.conda or (bool(real.conda) and real.has_series_of(other))
    return engine != "docker" and bool(real.python or real.conda) and has_conda_for_it


def _open_rebuilt(diagnosis: Diagnosis, options: RunOptions, resolvers: Resolvers, copy: Path, setup: Setup) -> Trials:
    from envdoctor.doctor.rebuilt import PythonTrials
    from envdoctor.engines.local.engine import LocalEngine
    from envdoctor.trials.environments import WorkspacePool

    good, bad = diagnosis.good, diagnosis.bad
    recipe = replace(diagnosis.recipe, files=folder.add_files(copy, resolvers.files))
    paths = {url for side in (good, bad) for url in side.urls.values() if url.startswith("/")}
    local = {path: folder.copy_package(Path(path), resolvers.files) for path in paths}
    editable = good.editable | bad.editable
    projects = {name: folder.copy_package(Path(path), resolvers.files) for name, path in editable.items()}
    for name, path in good.editable.items():
        if bad.editable.get(name, path) != path:
            diagnosis.notes.append(f"The sides have {name} in different folders. Trials use {bad.editable[name]}.")
    # An environment of this machine may need this machine's programs and libraries.
    is_from_here = any(side.is_own or (side.is_real and not side.image) for side in (good, bad))
    is_local = options.engine == "auto" and is_from_here
    engine = setup.engines.enter_context(open_engine("local" if is_local else options.engine, resolvers))
    pool = setup.leftovers.enter_context(closing(WorkspacePool(engine, projects, options.workers, _show_progress)))
    return PythonTrials(Mixer(good, bad, recipe, local), pool, resolvers, is_on_host=isinstance(engine, LocalEngine))


def _show_progress(text: str) -> None:
    if not text.startswith(" "):  # not an installer's own output
        log.info("%s", text)
