"""Run trials in parallel, and record them, so that an interrupted diagnosis can go on."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from envdoctor.engines.cache import lock_cache
from envdoctor.evidence.old_results import read_error
from envdoctor.privacy.redaction import redact
from envdoctor.search.oracle import Run
from envdoctor.state import State
from envdoctor.util.fs import content_hash, lock_folder, remove
from envdoctor.util.text import cut_middle, one_line, pluralize

log = logging.getLogger(__name__)

_LOG_CHARACTERS = 20_000


class _Entry(Struct, frozen=True):
    """A line of the file. A variable's value may be a secret, so the state is only a hash."""

    state: str
    run: Run


@contextmanager
def open_journal_file(cache: Path, key: str) -> Iterator[Path | None]:
    """Yield the file for a diagnosis's trials, or None if the same one is running already. Only Ctrl-C keeps it."""
    folder = cache / "journals" / key
    with lock_cache(cache), ExitStack() as stack:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            stack.enter_context(lock_folder(folder, wait=False))
        except OSError:
            yield None
            return
        yield folder / "trials"
        remove(folder)


class Journal:
    """Runs states for an oracle, or takes their runs from the file of an interrupted diagnosis."""

    def __init__(
        self, run: Callable[[State], Run], describe: Callable[[State], str], executor: Executor, path: Path | None
    ) -> None:
        self.trials: list[tuple[State, Run]] = []
        # Set before the running trials are killed, so that they are not recorded as failures.
        self.stopped = False
        # The level at which each trial is logged.
        self.level = logging.INFO
        self._run = run
        self._describe = describe
        self._executor = executor
        self._path = path
        self._lock = threading.Lock()
        self.one_by_one = False
        self._stored: dict[str, list[Run]] = defaultdict(list)
        self._load()

    def __call__(self, states: Sequence[State]) -> list[tuple[State, Run]]:
        """Run the states at the same time. Those that then find their port taken are run again, one by one."""
        if self.one_by_one or len(states) == 1:
            return [(state, self._executor.submit(self._run_one, state, alone=True).result()) for state in states]
        runs = list(zip(states, self._executor.map(self._run_one, states), strict=True))
        clashed = [state for state, run in runs if _is_clash(run)]
        self.one_by_one = bool(clashed)
        return [(state, run) for state, run in runs if not _is_clash(run)] + (self(clashed) if clashed else [])

    def _run_one(self, state: State, *, alone: bool = False) -> Run:
        name = content_hash(sorted(state.items()))
        with self._lock:
            if self._stored[name]:
                self.trials.append((state, self._stored[name].pop(0)))
                return self.trials[-1][1]
        run = self._run(state)
        if len(run.log) > 2 * _LOG_CHARACTERS:
            run = replace(run, log=cut_middle(redact(run.log), _LOG_CHARACTERS))  # half a secret would not be found
        if not self.stopped and (alone or not _is_clash(run)):
            self._add(name, state, run)
        return run

    def _add(self, name: str, state: State, run: Run) -> None:
        details = run.classification
        details = replace(details, summary=redact(details.summary), error=read_error(details).redact())
        with self._lock:
            self.trials.append((state, run))
            summary = f": {one_line(details.summary)[:100]}" if details.summary else ""
            log.log(self.level, "[%d] %s  %s%s", len(self.trials), self._describe(state), details.outcome, summary)
            if self._path and details.outcome.measured:
                entry = _Entry(name, replace(run, classification=details, log=redact(run.log)))
                with self._path.open("ab") as file:
                    file.write(msgspec.json.encode(entry) + b"\n")

    def _load(self) -> None:
        if not (self._path and self._path.exists()):
            return
        lines = self._path.read_bytes().splitlines()
        for line in lines:
            with suppress(ValueError):
                entry = msgspec.json.decode(line, type=_Entry)
                self._stored[entry.state].append(entry.run)
        log.info("Going on from %s of an interrupted diagnosis.", pluralize(len(lines), "trial"))


def _is_clash(run: Run) -> bool:
    return run.classification.outcome.failure and "address already in use" in run.log.lower()
