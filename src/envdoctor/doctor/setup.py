"""Choose and open what runs the trials of two sides, with copies of the folders that they cannot use in place."""

import logging
import shutil
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from envdoctor.doctor.diagnosis import Diagnosis
from envdoctor.doctor.mixer import Mixer
from envdoctor.doctor.model import Side, Trials
from envdoctor.engines.choose import open_engine
from envdoctor.engines.common import Resolvers
from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.git_history import hash_history
from envdoctor.matrix.local_files import hash_path, walk_files
from envdoctor.matrix.recipe import FileRef, LocalPackage
from envdoctor.packages.file_cache import FileCache
from envdoctor.runner.options import RunOptions
from envdoctor.search.oracle import Run
from envdoctor.state import End
from envdoctor.util.text import escape_bytes, is_utf8

log = logging.getLogger(__name__)
MAX_FILES = 20_000
MAX_BYTES = 200 << 20
_MAX_STAMPED = 5_000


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
    copy_folder = cache(partial(_copy_current_folder, scratch / "folder"))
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
    recipe = replace(diagnosis.recipe, files=_add_files(copy, resolvers.files))
    paths = {url for side in (good, bad) for url in side.urls.values() if url.startswith("/")}
    local = {path: _copy_package(Path(path), resolvers.files) for path in paths}
    editable = good.editable | bad.editable
    projects = {name: _copy_package(Path(path), resolvers.files) for name, path in editable.items()}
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


def _list_files(folder: Path) -> list[Path]:
    """Return what a copy of the folder holds. Refuse a huge folder as soon as it is seen to be one."""
    paths = []
    size = 0
    for path in walk_files(folder):
        paths.append(path)
        size += path.stat().st_size if path.is_file() else 0
        if len(paths) > MAX_FILES or size > MAX_BYTES:
            limit = f"{MAX_BYTES >> 20} MB" if size > MAX_BYTES else f"{MAX_FILES:,} files"
            raise EnvdoctorError(
                f"{folder} is too large to copy for each trial: it has over {limit} "
                f"(reached in {path.relative_to(folder).parts[0]}). "
                "Run this in a folder that has only what the command needs. "
                "A folder with a file named CACHEDIR.TAG is not copied."
            )
    return paths


def _copy_current_folder(target: Path) -> Path:
    """Copy the current folder to `target`, and return that."""
    target.mkdir()
    for path in _list_files(Path.cwd()):
        copy = target / path.relative_to(Path.cwd())
        if copy.parent == target and not is_utf8(path.name):  # a recipe is stored as UTF-8
            raise EnvdoctorError(f'"{escape_bytes(path.name)}" is not UTF-8. Rename it, or move it to a subfolder.')
        if path.is_dir():
            copy.mkdir()
        else:
            shutil.copy2(path, copy)
    return target


def _add_files(copy: Path, cache: FileCache) -> dict[str, FileRef]:
    """Return what is in a copy as a recipe's files."""
    files = {path.name: FileRef(path.name, hash_path(path)) for path in sorted(copy.iterdir())}
    cache.add_local(copy, files.values())
    return files


def take_fingerprint() -> list[int]:
    """Return numbers that change when a file of the current folder does. Of a huge folder, only a part is read."""
    times = []
    with suppress(OSError):
        for path in islice(walk_files(Path.cwd()), _MAX_STAMPED):
            times += [] if path.is_dir() else [path.stat().st_mtime_ns]
    return times


def _copy_package(path: Path, cache: FileCache) -> LocalPackage:
    """Copy a wheel or a project, so that building it changes nothing of the user's."""
    if path.is_dir():
        _list_files(path)
    file = FileRef(path.name, hash_path(path))
    digest = hash_history(path) if path.is_dir() else None
    history = FileRef(path.name, digest, is_history=True) if digest else None
    cache.add_local(path.parent, filter(None, [file, history]))
    return LocalPackage(path.name, file, history=history)
