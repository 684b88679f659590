"""Try the fixes of a published matrix that has the same failure. Results are a stranger's data, so little is taken."""

import os
import re
from collections.abc import Iterator

from envdoctor.doctor.alone.model import Edit, Scene, Suspect
from envdoctor.doctor.model import Fix
from envdoctor.doctor.real.files import Thing
from envdoctor.errors import SetupError
from envdoctor.evidence.comparison import is_same_failure
from envdoctor.matrix.recipe import FileRef
from envdoctor.privacy.redaction import clean_urls
from envdoctor.results.model import CellResult
from envdoctor.state import PYTHON, Key
from envdoctor.util.versions import minor_version

_MAX_FIXES = 6
# Any other value could name code for the command to run.
_PLAIN_VALUE = re.compile(r"[\w.-]{0,40}")


def inspect(scene: Scene) -> Iterator[Suspect]:
    """Give installed packages, variables and data files the values of a cell that passes."""
    for results in scene.case.known:
        cells = {cell.id: cell for cell in results.cells}
        fixes: dict[str, tuple[CellResult, CellResult, dict[str, str]]] = {}
        for cell in results.cells:
            if cell.outcome.failure and is_same_failure(cell, scene.run.classification):
                usable = [fix for fix in cell.fixes if fix.cell in cells]
                fixes |= {str(fix.change): (cell, cells[fix.cell], fix.change) for fix in usable}
        for failing, passing, change in list(fixes.values())[:_MAX_FIXES]:
            text = f"{', '.join(map('='.join, change.items()))}, which fixes this failure in {results.name}"
            edits = list(_list_edits(scene, failing, passing))
            files = [_replace_file(scene, path, file, text) for path, file in _pair_files(scene, failing, passing)]
            if edits:
                yield Suspect(text, edits)
            yield from (Suspect(text, [edit]) for edit in files if edit)
            if not (edits or any(files)):
                scene.add_lead(f"It was not possible to try {text}")


def _list_edits(scene: Scene, failing: CellResult, passing: CellResult) -> Iterator[Edit]:
    for kind in ("pip", "conda"):
        before, after = getattr(failing.lock, kind), getattr(passing.lock, kind)
        for name, version in sorted(after.items() - before.items()):
            key = Key(kind, name)
            if key in scene.state and any(each.version == version for each in scene.case.catalog.list_usable(key)):
                yield Edit(key, version)
    pythons = [minor_version(cell.lock.conda.get("python", "")) for cell in (failing, passing)]
    if pythons[0] != pythons[1] and re.fullmatch(r"3\.\d+", pythons[1]):
        yield Edit(PYTHON, pythons[1])
    old, new = (cell.recipe.env if cell.recipe else {} for cell in (failing, passing))
    for name, value in sorted(new.items() - old.items()):
        if _PLAIN_VALUE.fullmatch(value) and name.isidentifier() and not name.startswith(("LD_", "PATH", "BASH")):
            yield Edit(Key("env", name), value, f"The command passes with {name}={value}")


def _pair_files(scene: Scene, failing: CellResult, passing: CellResult) -> Iterator[tuple[str, FileRef]]:
    """Yield each download that only the passing cell has, with each data file of its type that the command uses."""
    old, new = (cell.recipe.files if cell.recipe else {} for cell in (failing, passing))
    named = [os.path.abspath(word) for word in re.findall(r"[\w./-]+", f"{scene.case.command} {scene.log}")]
    for name, file in new.items():
        ending = os.path.splitext(name)[1]
        if file.url and file != old.get(name) and ending not in ("", ".py", ".pth", ".so", ".sh"):
            paths = (path for path in (*named, *scene.run.opened) if path.endswith(ending) and os.path.isfile(path))
            yield from ((path, file) for path in list(dict.fromkeys(map(os.path.realpath, paths)))[:3])


def _replace_file(scene: Scene, path: str, file: FileRef, text: str) -> Edit | None:
    try:
        source = str(scene.case.resolvers.files.path(file))
    except SetupError:
        return None
    url = clean_urls(str(file.url))
    sentence = f"The command fails with {path}, and passes with {text}"
    advice = Fix(advice=[f"Use {url} in place of {path}"])
    return scene.supply(Thing(Key("file", path), {"good": url, "bad": path}), source, sentence, advice)
