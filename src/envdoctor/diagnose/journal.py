"""Run trials in parallel, and record them, so that an interrupted diagnosis can go on."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from envdoctor.diagnose.measuring import MeasuredTrials
from envdoctor.diagnose.model import End, Key, Mix, TrialResult, Trials
from envdoctor.engines.cache_usage import lock_cache
from envdoctor.errors import SetupError
from envdoctor.privacy.redaction import redact
from envdoctor.privacy.variables import may_show
from envdoctor.util.file_lock import lock_folder
from envdoctor.util.fs import content_hash, remove
from envdoctor.util.text import one_line, pluralize

log = logging.getLogger(__name__)

_LOG_CHARACTERS = 20_000
_MAX_NAMES = 3


class Trial(Struct, frozen=True):
    """One run: in a mix, or in an end's real environment."""

    start: End
    values: list[tuple[Key, str | None]]
    real: bool
    result: TrialResult

    def is_run_of(self, mix: Mix) -> bool:
        """Return whether this is a run of the mix."""
        return not self.real and (self.start, dict(self.values)) == (mix.start, mix.values)

    def describe(self) -> str:
        """Return a phrase such as "good with werkzeug 3.0.3"."""
        if not self.values:
            return f"{self.start}, in the real environment" if self.real else self.start
        if len(self.values) > _MAX_NAMES:
            return f"{self.start} with {pluralize(len(self.values), 'change')}"
        return f"{self.start} with {self.list_values()}"

    def list_values(self) -> str:
        """Return the values that replace those of the end."""
        return redact(", ".join(_describe_value(key, value) for key, value in self.values))


class _Entry(Struct, frozen=True):
    """A line of the file. A variable's value may be a secret, so the mix is only a hash."""

    mix: str
    result: TrialResult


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
    """Runs trials, or takes their results from the file of an interrupted diagnosis."""

    def __init__(self, trials: Trials | MeasuredTrials, executor: Executor, path: Path | None = None) -> None:
        self.trials: list[Trial] = []
        # How many times the command was started by this process.
        self.runs = 0
        # Set before the running trials are killed, so that they are not recorded as failures.
        self.stopped = False
        self._source = trials
        self._executor = executor
        self._path = path
        self._lock = threading.Lock()
        self._one_by_one = False
        self._stored: dict[object, list[TrialResult]] = defaultdict(list)
        self._load()

    def run(self, mixes: Sequence[Mix]) -> list[TrialResult]:
        """Run each mix once."""
        return [result for result in self._run_all(mixes, real=False) if result]

    def run_real(self, ends: Sequence[End]) -> dict[End, TrialResult]:
        """Run the command in the real environment of each end that has one."""
        results = self._run_all([Mix(end) for end in ends], real=True)
        return {end: result for end, result in zip(ends, results, strict=True) if result}

    def _run_all(self, mixes: Sequence[Mix], *, real: bool) -> list[TrialResult | None]:
        """Run the mixes at the same time. Those that then find their port taken are run again, one by one."""
        run_one = partial(self._run_one, real=real)
        if self._one_by_one or len(mixes) == 1:
            return [self._executor.submit(run_one, mix, keep_clash=True).result() for mix in mixes]
        results = list(self._executor.map(partial(run_one, keep_clash=False), mixes))
        for number, result in enumerate(results):
            if result and _is_clash(result):
                self._one_by_one = True
                [results[number]] = self._run_all([mixes[number]], real=real)
        return results

    def _run_one(self, mix: Mix, *, real: bool, keep_clash: bool) -> TrialResult | None:
        values = sorted(mix.values.items(), key=lambda item: item[0])
        with self._lock:
            stored = self._stored[_identify(mix.start, values, real)]
            if stored:
                self.trials.append(Trial(mix.start, values, real, stored.pop(0)))
                return self.trials[-1].result
        try:
            result = self._source.run_real(mix.start) if real else self._source.run(mix)
        except SetupError as error:
            result = TrialResult.from_error(error)
        if result is None or self.stopped:
            return result
        result = replace(result, log=_shorten(result.log))
        with self._lock:
            self.runs += result.ran
        if keep_clash or not _is_clash(result):
            self._add(Trial(mix.start, values, real, result))
        return result

    def _add(self, trial: Trial) -> None:
        details = trial.result.classification
        with self._lock:
            self.trials.append(trial)
            summary = f": {one_line(redact(details.summary))[:100]}" if details.summary else ""
            log.info("[%d] %s  %s%s", len(self.trials), trial.describe(), details.outcome, summary)
            if self._path and details.outcome.measured:
                shown = replace(trial.result, classification=replace(details, summary=redact(details.summary)))
                entry = _Entry(_identify(trial.start, trial.values, trial.real), replace(shown, log=redact(shown.log)))
                with self._path.open("ab") as file:
                    file.write(msgspec.json.encode(entry) + b"\n")

    def _load(self) -> None:
        if not (self._path and self._path.exists()):
            return
        lines = self._path.read_bytes().splitlines()
        for line in lines:
            with suppress(ValueError):
                entry = msgspec.json.decode(line, type=_Entry)
                self._stored[entry.mix].append(entry.result)
        log.info("Going on from %s of an interrupted diagnosis.", pluralize(len(lines), "trial"))


def _identify(start: End, values: list[tuple[Key, str | None]], real: bool) -> str:
    return content_hash(start, values, real)


def _describe_value(key: Key, value: str | None) -> str:
    name = f"{key.name} ({key.kind})" if key.kind in ("apt", "conda") else key.name
    if value is None:
        return f"no {name}"
    if key.kind == "file" or (key.kind == "env" and not may_show(key.name, value)):
        return f"the other side's {name}"
    return f"{name}={value}" if key.kind in ("env", "machine") else f"{name} {value}"


def _is_clash(result: TrialResult) -> bool:
    return result.classification.outcome.failure and "address already in use" in result.log.lower()


def _shorten(text: str) -> str:
    if len(text) <= 2 * _LOG_CHARACTERS:
        return text
    text = redact(text)  # half a secret would not be found later
    return f"{text[:_LOG_CHARACTERS]}\n[…]\n{text[-_LOG_CHARACTERS:]}"
