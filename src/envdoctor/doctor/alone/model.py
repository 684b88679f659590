"""What an inspection is shown, and what it proposes."""

import os
import re
from functools import cached_property

from msgspec import Struct

from envdoctor.doctor.alone.catalog import Catalog
from envdoctor.doctor.model import Fix
from envdoctor.doctor.real.contents import Contents, Installed
from envdoctor.doctor.real.environment import Environment
from envdoctor.doctor.real.files import Thing
from envdoctor.doctor.real.states import States
from envdoctor.engines.common import Resolvers
from envdoctor.results.model import Results
from envdoctor.search.oracle import Run
from envdoctor.state import Key, State

_LOG_CHARACTERS = 20_000


class Edit(Struct, frozen=True):
    """One change to the environment. `sentence` says what is wrong, if the change turns out to be needed."""

    key: Key
    value: str | None
    sentence: str = ""
    # What the answer shows as working and as failing, if that is not `value` and the environment's own.
    shown: tuple[str | None, str | None] | None = None
    # The ways to make it for good, if the usual ones for its kind do not apply.
    remedies: list[Fix] = []


class Suspect(Struct, frozen=True):
    """Edits that are tried at once, the likeliest first. If they help, the search finds which of them are needed."""

    text: str
    edits: list[Edit]


class Case(Struct):
    """What stays the same during a search."""

    command: str
    environment: Environment
    contents: Contents
    states: States
    catalog: Catalog
    resolvers: Resolvers
    known: list[Results]
    # Sentences on what is suspected and cannot be tried.
    leads: list[str] = []


class Scene:
    """One failure of the command, in the environment with the edits that have helped so far."""

    def __init__(self, case: Case, state: State, run: Run, *, is_start: bool = False) -> None:
        self._is_start = is_start
        self.case, self.state, self.run = case, state, run
        self.environment, self.contents = case.environment, case.contents
        self.message = run.classification.summary
        libraries = [frame.library or "" for frame in run.classification.stack]
        self.log = "\n".join([run.log[-_LOG_CHARACTERS:], *libraries, self.message])

    @cached_property
    def in_stack(self) -> list[Key]:
        """Return the packages that the failure went through, the innermost first."""
        paths = [*re.findall(r"-packages/([^\s\":]+)", self.log)[::-1], *self.run.classification.python_frames]
        keys = [key for path in paths for key in self.find_owners(path.rpartition("(")[2].partition(":")[0])]
        return list(dict.fromkeys(keys))

    @cached_property
    def named(self) -> list[Key]:
        """Return the packages that the error's message names. A namespace that several share names none of them."""
        message = self.message.lower()
        spellings = {key: re.sub(r"\\?[-_.]", "[-_.]", re.escape(key.name)) for key in self.packages}
        found = {key: re.search(rf"(?<![\w-]){name}(?![\w-])", message) for key, name in spellings.items()}
        keys = sorted((key for key, match in found.items() if match), key=lambda key: -len(key.name))
        for word in re.findall(r"[a-z_][\w+]*", message):
            keys += owners if len(owners := self._by_module.get(word, [])) == 1 else []
        return list(dict.fromkeys(keys))

    @cached_property
    def used(self) -> list[Key]:
        """Return the packages that the run loaded, or all of them if that is not known."""
        if not self.run.opened:
            return list(self.packages)
        tops = re.findall(r"-packages/(?:__pycache__/)?(\w+)", "\n".join(self.run.opened))
        keys = [key for top in dict.fromkeys(tops) for key in self._by_module.get(top.lower(), ())]
        keys += [each.key for path in self.run.opened for each in self.contents.owners.get(path, ())]
        return [key for key in dict.fromkeys(keys) if key in self.packages]

    @cached_property
    def packages(self) -> dict[Key, Installed]:
        """Return the packages of this state, without the user's projects."""
        return self.case.states.list_packages(self.state)

    def rank(self, key: Key) -> tuple[int, bool, bool]:
        """Return a key by which the packages that are likeliest to cause this failure come first."""
        likely = [*self.named, *self.in_stack]
        modules = self.packages[key].modules if key in self.packages else []
        is_in_log = any(re.search(rf"\b{re.escape(module)}\b", self.log) for module in modules)
        position = likely.index(key) if key in likely else len(likely)
        return position, not is_in_log, key.name not in self.case.catalog.declared

    def add_lead(self, text: str) -> None:
        """Name a suspect that cannot be tried. A later failure may come from an edit, so it gives none."""
        if self._is_start:
            self.case.leads.append(text)

    def hide(self, kind: str, path: str, sentence: str) -> Edit:
        """Return an edit that hides a file, a folder or a library."""
        key = Key(kind, path if kind == "file" else os.path.basename(path))
        self.case.states.planner.proposed[key, "hidden"] = Thing(key, {"good": None, "bad": path}), None
        return Edit(key, "hidden", sentence, (None, path))

    def supply(self, thing: Thing, source: str, sentence: str, remedy: Fix) -> Edit:
        """Return an edit that gives the command a file, a library or a program."""
        value = f"from {thing.places['good']}"
        self.case.states.planner.proposed[thing.key, value] = thing, source
        return Edit(thing.key, value, sentence, (thing.places["good"], thing.places["bad"]), [remedy])

    @cached_property
    def _by_module(self) -> dict[str, list[Key]]:
        owners: dict[str, list[Key]] = {}
        for key, installed in self.packages.items():
            for module in installed.modules:
                owners.setdefault(module.lower(), []).append(key)
        return owners

    def find_owners(self, path: str) -> list[Key]:
        """Return the packages that have a file, by its path below site-packages."""
        keys = self._by_module.get(path.partition("/")[0].partition(".")[0].lower(), [])
        if len(keys) < 2:
            return keys
        return [key for key in keys if any(file.endswith(f"/{path}") for file in self.packages[key].files)]
