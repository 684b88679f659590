"""Choose and open what runs the trials of two sides."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from msgspec import Struct, field

from envdoctor.diagnose import folder
from envdoctor.diagnose.diagnosis import Diagnosis
from envdoctor.diagnose.model import Trials
from envdoctor.diagnose.python.mixer import Mixer
from envdoctor.diagnose.python.real import run_on_this_machine
from envdoctor.diagnose.python.trials import PythonTrials
from envdoctor.engines.build import Resolvers
from envdoctor.engines.choose import open_engine
from envdoctor.engines.local.engine import LocalEngine
from envdoctor.errors import EnvdoctorError
from envdoctor.runner.options import RunOptions
from envdoctor.search.causes.model import End
from envdoctor.search.runs import Run
from envdoctor.trials.environments import WorkspacePool

log = logging.getLogger(__name__)


class Setup(Struct):
    """What a diagnosis has open. Closing `engines` stops the trials, and only then may `leftovers` be closed."""

    engines: ExitStack = field(default_factory=ExitStack)
    leftovers: ExitStack = field(default_factory=ExitStack)
    # For each end that has a real environment, and is rebuilt for trials: what runs the command there.
    real: dict[End, Callable[[], Run]] = {}


def open_trials(diagnosis: Diagnosis, options: RunOptions, resolvers: Resolvers, copy: Path, setup: Setup) -> Trials:
    """Return trials that swap files between two images, or else that rebuild the sides. `copy` is of the folder."""
    good, bad, recipe = diagnosis.good, diagnosis.bad, diagnosis.recipe
    if good.image and bad.image:
        from envdoctor.diagnose.images.trials import ImageTrials

        if options.engine == "local":
            raise EnvdoctorError("Two images need a container engine. Leave out --engine local.")
        log.info("Comparing the images.")
        return setup.engines.enter_context(closing(ImageTrials(good, bad, recipe, options.settings, copy)))
    paths = {url for side in (good, bad) for url in side.urls.values() if url.startswith("/")}
    local = {path: folder.copy_package(Path(path), resolvers.files) for path in paths}
    projects = {
        name: folder.copy_package(Path(path), resolvers.files) for name, path in (good.editable | bad.editable).items()
    }
    for name, path in good.editable.items():
        if bad.editable.get(name, path) != path:
            diagnosis.notes.append(f"The sides have {name} in different folders. Trials use {bad.editable[name]}.")
    # An environment of this machine may need this machine's programs and libraries.
    here = [side for side in (good, bad) if side.source in ("environment", "here")]
    is_local = options.engine == "auto" and here and not (good.image or bad.image)
    host = engine = setup.engines.enter_context(open_engine("local" if is_local else options.engine, resolvers))
    if here and not isinstance(engine, LocalEngine):
        host = setup.engines.enter_context(closing(LocalEngine(resolvers)))
    mixer = Mixer(good, bad, recipe, local)
    for end, side in mixer.sides.items():
        if side.image:
            from envdoctor.diagnose.images.trials import run_in_image
            from envdoctor.engines.docker.image_runner import ImageRunner

            runner = setup.engines.enter_context(closing(ImageRunner(options.settings)))
            setup.real[end] = partial(run_in_image, runner, side, recipe, copy)
        elif side in here:
            setup.real[end] = partial(run_on_this_machine, side, recipe, host)
    pool = setup.leftovers.enter_context(closing(WorkspacePool(engine, projects, options.workers, _show_progress)))
    return PythonTrials(mixer, pool, resolvers)


def _show_progress(text: str) -> None:
    if not text.startswith(" "):  # not an installer's own output
        log.info("%s", text)
