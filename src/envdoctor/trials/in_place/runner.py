"""Run steps in a view of this machine: under overlays where those are allowed, and otherwise in a mirror."""

import os
import stat
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from envdoctor.engines.common import AttemptResult
from envdoctor.engines.local.engine import LocalEngine
from envdoctor.errors import Unavailable
from envdoctor.matrix.recipe import Recipe
from envdoctor.supervisor.protocol import Request, Step
from envdoctor.trials.in_place.mirror import Mirror, choose_copied
from envdoctor.trials.in_place.view import FileEdits, View, is_inside, link_or_copy, list_parents
from envdoctor.util.text import join_limited

# How many files and bytes a mirror copies.
_PROJECT_LIMITS, _HOME_LIMITS = (25_000, 500 << 20), (2_000, 100 << 20)


class InPlaceRunner:
    """It is thread-safe. What a trial writes to the `projects`, the `homes` and the `environments` is discarded."""

    def __init__(
        self, engine: LocalEngine, scratch: Path, projects: list[str], homes: list[str], environments: list[str]
    ) -> None:
        self._engine = engine
        self._scratch = os.path.realpath(scratch)
        self._folder = os.getcwd()
        limits = dict.fromkeys(projects, _PROJECT_LIMITS)
        limits |= {home: _HOME_LIMITS for home in homes if home not in limits}
        # Nothing can be mounted on the root.
        self._limits = {folder: each for folder, each in limits.items() if folder != "/" and os.path.isdir(folder)}
        self._environments = environments
        self._lock = threading.Lock()
        self._mirrors: dict[tuple[str, ...], list[Mirror]] = defaultdict(list)
        self._copies: dict[str, str] = {}
        self._writes_to_disk = self._can_mount(writes_to_disk=True)
        self.has_overlays = self._writes_to_disk or self._can_mount(writes_to_disk=False)
        self._copied, self._shared = (set(), []) if self.has_overlays else choose_copied(self._limits, self._scratch)
        self._before = _read_times(path for path in self._copied if is_inside(path, projects))

    def attempt(self, view: View, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Run the steps in the current folder."""
        if not self.has_overlays:
            return self._attempt_in_mirror(view, recipe, steps)
        with tempfile.TemporaryDirectory(dir=self._scratch) as layer:
            place = self._describe_overlays(view, layer) | {"writes_to_disk": self._writes_to_disk}
            return self._engine.attempt_in_place(view.variables, recipe, steps, place)

    def check(self, view: View) -> None:
        """Raise Unavailable if a view's edits cannot be made here."""
        for path in () if self.has_overlays else view.files:
            if not is_inside(path, [*self._limits, *view.environment]):
                raise Unavailable(f"{path} can be replaced only with overlays, which this machine does not allow")

    def list_changed(self) -> list[str]:
        """Return what has changed in the real project since the start. Only a mirror lets a trial do that."""
        now = _read_times(self._before)
        return sorted(path for path, time in self._before.items() if now.get(path) != time)

    def describe_limits(self) -> list[str]:
        """Return sentences on what was not protected."""
        if self.has_overlays:
            return ["The current folder is /, which cannot be protected."] if self._folder == "/" else []
        shared = f", or into {join_limited(self._shared, 3)}" if self._shared else ""
        return [
            "This machine allows no overlays, so trials ran in a copy of the project and of the home folder, with "
            "links to the environment's files. Not protected: what a program writes by a path that is fixed in its "
            f"own code, or into an installed file{shared}."
        ]

    def _can_mount(self, *, writes_to_disk: bool) -> bool:
        with tempfile.TemporaryDirectory(dir=self._scratch) as layer:
            try:
                hidden: FileEdits = {f"{folder}/.envdoctor-probe": None for folder in list(self._limits)[:1]}
                place = self._describe_overlays(View({}, (), hidden), layer)
            except OSError:
                return False
            return self._engine.can_mount(place | {"writes_to_disk": writes_to_disk})

    def _describe_overlays(self, view: View, layer: str) -> Request:
        """Put the edits in a layer, and return the request's part that mounts it."""
        files = view.optional_files | view.files
        parents = {os.path.dirname(path) for path in files}
        for folder in parents:
            os.makedirs(layer + folder, exist_ok=True)
        self._fill_layer(layer, files)
        wanted = {*self._limits, *self._environments, *view.environment}
        wanted |= {next(filter(os.path.isdir, [folder, *list_parents(folder)]), "/") for folder in parents}
        folders = [each for each in sorted(wanted) if wanted.isdisjoint(list_parents(each)) and os.path.isdir(each)]
        return Request(cwd=self._folder, scratch=self._scratch, protect=folders, layer=layer, aliases=view.aliases)

    def _fill_layer(self, layer: str, files: FileEdits) -> None:
        for path, source in files.items():
            if source is None:
                os.mknod(layer + path, stat.S_IFCHR, 0)  # a whiteout
            else:
                # A file of another disk is copied once, and then linked.
                link_or_copy(self._copies.get(source) or self._keep(source, layer), layer + path)

    def _keep(self, source: str, layer: str) -> str:
        status = os.lstat(source)
        if status.st_dev == os.stat(layer).st_dev and os.geteuid() in (0, status.st_uid):
            return source
        copy = os.path.join(self._scratch, f"copy-{os.urandom(8).hex()}")
        link_or_copy(source, copy)
        return self._copies.setdefault(source, copy)

    def _attempt_in_mirror(self, view: View, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        self.check(view)
        with self._lock:
            idle = self._mirrors[view.environment]
            mirror = idle.pop() if idle else None
        if mirror is None:
            folder = os.path.join(tempfile.mkdtemp(dir=self._scratch), "root")
            mirror = Mirror(folder, view, list(self._limits), self._copied)
        roots = [*self._limits, *view.environment]
        optional = {path: source for path, source in view.optional_files.items() if is_inside(path, roots)}
        mirror.apply(optional | view.files)
        variables = {name: mirror.translate(value) for name, value in view.variables.items()}
        variables["PYTHONDONTWRITEBYTECODE"] = "1"
        moved = [step | {"script": mirror.translate(step["script"])} for step in steps]
        place = Request(cwd=mirror.translate(self._folder), scratch=self._scratch)
        attempt = self._engine.attempt_in_place(variables, recipe, moved, place)
        idle.append(mirror)
        restore = mirror.restore_paths
        results = [
            replace(step, output=restore(step.output), stderr=restore(step.stderr), opened=[*map(restore, step.opened)])
            for step in attempt.steps
        ]
        return replace(attempt, steps=results)


def _read_times(paths: Iterable[str]) -> dict[str, int]:
    return {path: os.lstat(path).st_mtime_ns for path in paths if os.path.lexists(path)}
