"""The stages of `envdoctor diagnose`: read the sides, copy the folder, prepare the trials, confirm, search."""

import logging
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.analysis.samples import is_timed
from envdoctor.diagnose import folder, measuring
from envdoctor.diagnose.answer import Conclusion
from envdoctor.diagnose.diagnosis import Diagnosis
from envdoctor.diagnose.investigation import Investigation
from envdoctor.diagnose.journal import open_journal_file
from envdoctor.diagnose.model import End, Side, TrialResult
from envdoctor.diagnose.python.environments import WorkspacePool
from envdoctor.diagnose.python.mixer import Mixer
from envdoctor.diagnose.python.real import find_prefix, run_on_this_machine
from envdoctor.diagnose.python.trials import PythonTrials
from envdoctor.diagnose.secrets import register_secrets
from envdoctor.diagnose.sides.read import read_sides
from envdoctor.engines.build import Resolvers
from envdoctor.engines.choose import open_engine
from envdoctor.engines.local.engine import LocalEngine
from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.recipe import MeasureSpec, Recipe
from envdoctor.packages.file_cache import FileCache
from envdoctor.runner.options import RunOptions
from envdoctor.util.fs import content_hash
from envdoctor.util.scratch import scratch_folder
from envdoctor.util.text import escape_bytes, is_utf8

log = logging.getLogger(__name__)


class Question(Struct, frozen=True):
    """What the user asked. `command` is a line for the shell."""

    good: str
    bad: str
    command: str
    good_python: str | None = None
    bad_python: str | None = None
    good_env: dict[str, str] = {}
    bad_env: dict[str, str] = {}
    timeout: float = 600
    measure: MeasureSpec | None = None


def diagnose(question: Question, options: RunOptions) -> Diagnosis:
    """Answer the question. Ctrl-C raises `Interrupted`, and the same question then goes on from there."""
    paths = folder.list_files(Path.cwd())
    _check_is_text(question, [path.name for path in paths if path.parent == Path.cwd()])
    good, bad = _read_sides(question, options)
    _check_program(question.command, [good, bad])
    register_secrets(question.command, [good, bad])
    with scratch_folder(Path(tempfile.gettempdir()), "envdoctor-") as scratch, ExitStack() as stack:
        resolvers = _create_resolvers(options, scratch)
        copy = scratch / "folder"
        files = folder.copy_folder(Path.cwd(), paths, copy, resolvers.files)
        recipe = Recipe(question.command, files=files, timeout=question.timeout, network=True)
        if question.measure:
            recipe = replace(recipe, measure={measuring.NAME: question.measure})
        key = content_hash(os.fsencode(Path.cwd()), good, bad, recipe, options.engine)
        journal = stack.enter_context(open_journal_file(options.settings.cache, key))
        executor = ThreadPoolExecutor(1 if is_timed(recipe) else options.workers)
        investigation = Investigation(Diagnosis(good, bad, recipe, Conclusion("inconclusive")), executor, journal)
        with investigation.explaining_errors():
            if good.image and bad.image:
                _compare_images(investigation, options, copy, stack)
            else:
                _compare_pythons(investigation, options, resolvers, copy, stack)
    return investigation.diagnosis


def _read_sides(question: Question, options: RunOptions) -> tuple[Side, Side]:
    good, bad = read_sides(
        question.good,
        question.bad,
        good_python=question.good_python,
        bad_python=question.bad_python,
        settings=options.settings,
    )
    if not (question.good_env or question.bad_env):
        return good, bad
    # A side that says nothing about variables has those of the other.
    good_env = (bad.env or {}) if good.env is None else good.env
    bad_env = (good.env or {}) if bad.env is None else bad.env
    return (
        replace(good, env=good_env | question.good_env, added_env=list(question.good_env)),
        replace(bad, env=bad_env | question.bad_env, added_env=list(question.bad_env)),
    )


def _check_is_text(question: Question, names: list[str]) -> None:
    """Refuse what a recipe, which is stored as UTF-8, cannot hold. `names` are those in the current folder."""
    for text in (question.command, *question.good_env.values(), *question.bad_env.values(), *names):
        if not is_utf8(text):
            advice = "Rename the file, or move it to a subfolder." if text in names else "Put it in a script."
            raise EnvdoctorError(f'"{escape_bytes(text)}" is not UTF-8. {advice}')


def _check_program(command: str, sides: Sequence[Side]) -> None:
    """Refuse a program that is named by its path in a side's environment, since every trial would then use that."""
    program = command.split()[0].strip("'")
    for side in sides:
        prefix = find_prefix(side) if side.interpreter else None
        if prefix and "/" in program and Path(program).absolute().parent == prefix / "bin":
            raise EnvdoctorError(f"{program} is always {side.label}'s. Write {Path(program).name}, without a folder.")


def _create_resolvers(options: RunOptions, scratch: Path) -> Resolvers:
    """Return resolvers that keep the copies of the user's files in the scratch folder, and not in the cache."""
    resolvers = Resolvers.create(options.settings)
    scratch.chmod(0o711)
    return replace(resolvers, files=FileCache(replace(options.settings, cache=scratch), resolvers.resolutions))


def _compare_images(investigation: Investigation, options: RunOptions, copy: Path, stack: ExitStack) -> None:
    from envdoctor.diagnose.images.trials import ImageTrials

    diagnosis = investigation.diagnosis
    if options.engine == "local":
        raise EnvdoctorError("Two images need a container engine. Leave out --engine local.")
    log.info("Comparing the images.")
    stack.callback(investigation.wait)
    trials = stack.enter_context(
        closing(ImageTrials(diagnosis.good, diagnosis.bad, diagnosis.recipe, options.settings, copy))
    )
    investigation.search(trials, options.repeat)


def _compare_pythons(
    investigation: Investigation, options: RunOptions, resolvers: Resolvers, copy: Path, stack: ExitStack
) -> None:
    good, bad, recipe = investigation.diagnosis.good, investigation.diagnosis.bad, investigation.diagnosis.recipe
    local = {url: folder.copy_package(Path(url), resolvers.files) for url in _list_local_paths([good, bad])}
    projects = {
        name: folder.copy_package(Path(path), resolvers.files) for name, path in (good.editable | bad.editable).items()
    }
    is_here = [side.source in ("environment", "here") for side in (good, bad)]
    # An environment of this machine may need this machine's programs and libraries.
    name = "local" if options.engine == "auto" and any(is_here) and not (good.image or bad.image) else options.engine

    # The engines stop the trials, and only then are their workspaces removed.
    cleanup = stack.enter_context(ExitStack())
    stack.callback(investigation.wait)
    engine = stack.enter_context(open_engine(name, resolvers))
    pool = cleanup.enter_context(closing(WorkspacePool(engine, projects, options.workers, _show_progress)))
    host = engine
    if any(is_here) and not isinstance(engine, LocalEngine):
        host = stack.enter_context(closing(LocalEngine(resolvers)))
    if good.image or bad.image:
        from envdoctor.diagnose.images.runner import ImageRunner
        from envdoctor.diagnose.images.trials import run_in_image

        runner = stack.enter_context(closing(ImageRunner(options.settings)))

    def run_real(end: End) -> TrialResult | None:
        side = good if end == "good" else bad
        if side.image:
            return run_in_image(runner, side, recipe, copy)
        return run_on_this_machine(side, recipe, host) if side.source in ("environment", "here") else None

    trials = PythonTrials(Mixer(good, bad, recipe, local), pool, resolvers, run_real)
    for project, path in good.editable.items():
        if bad.editable.get(project, path) != path:
            trials.notes.append(f"The sides have {project} in different folders. Trials use {bad.editable[project]}.")
    investigation.search(trials, options.repeat)


def _list_local_paths(sides: Sequence[Side]) -> set[str]:
    return {url for side in sides for url in side.urls.values() if url.startswith("/")}


def _show_progress(text: str) -> None:
    if not text.startswith(" "):  # not an installer's own output
        log.info("%s", text)
