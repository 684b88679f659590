"""Decide what is stored of a recipe: no secrets, and only the files that may leave."""

import logging
import tarfile
import tempfile
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envdoctor.engines.common import read_passed_variables
from envdoctor.errors import EnvdoctorError, SetupError, Unavailable
from envdoctor.matrix import scalars
from envdoctor.matrix.local_files import hash_path, list_file_names
from envdoctor.matrix.model import Cell
from envdoctor.matrix.recipe import FileRef, Recipe
from envdoctor.packages.file_cache import FileCache
from envdoctor.privacy.files import Selection, find_objection, list_bad_links, list_sources, select_files
from envdoctor.privacy.redaction import clean_urls
from envdoctor.privacy.variables import find_secrets, may_show, refer_to_variables, register_variables
from envdoctor.results.model import CellResult, Results
from envdoctor.settings import shipped
from envdoctor.util.fs import copy
from envdoctor.util.grouping import group_by
from envdoctor.util.text import join_limited

log = logging.getLogger(__name__)

_MAX_FILE_BYTES = 128 << 10
_MAX_TOTAL_BYTES = 2 << 20
_MAX_NAMES = 10


def select_shared(
    recipe: Recipe, file: FileRef, read: Iterable[str] | None, cache: FileCache, *, is_package: bool = False
) -> Selection:
    """Return what may leave of a cached file or folder. `read` is what the repro read of it. A file's own path is "".

    Of a project, only what is needed may leave. Of anything else, the user named it all.
    """
    content = cache.path(file)
    names = list_file_names(content) if content.is_dir() else [""]
    if file.publish == "always":
        return Selection(names, {})
    if file.publish == "never":
        return Selection([], {"": "publish is never"})
    path = Path(file.path or "")
    if content.is_file():
        objection = find_objection(path.name if path.is_absolute() else str(path), content)
        return Selection([], {"": objection}) if objection else Selection(names, {})
    if recipe.is_project(file):
        names = list_sources(content, names, only_build=is_package) if read is None else [*{*read} & {*names}]
    elif objection := find_objection(path.name):
        return Selection([], {"": objection})
    return select_files(content, names, cache.read_ignored(file) or list_bad_links(content, names))


def list_read(cell: CellResult, folder: str) -> list[str] | None:
    """Return what a cell read in one of its watched folders, by relative path, or None if that is not known."""
    if cell.read_files is None:
        return None
    return [path.removeprefix(f"{folder}/") for path in cell.read_files if path.startswith(f"{folder}/")]


def describe_files(names: Collection[str]) -> str:
    """Return a list of files. If it is long, a folder with many stands for them."""
    items = []
    for folder, files in group_by(sorted(names), lambda name: name.rpartition("/")[0]).items():
        is_grouped = folder and len(names) > 3 * _MAX_NAMES and len(files) > _MAX_NAMES // 2
        items += [f"{len(files)} files in {folder}"] if is_grouped else files
    return join_limited(items, 10 * _MAX_NAMES)


def describe_held_back(held_back: dict[str, str]) -> str:
    """Return a list of files, each with the reason why it may not leave."""
    return join_limited([f"{name} ({reason})" for name, reason in held_back.items()], _MAX_NAMES)


def embed_files(results: Results, cache: FileCache) -> Results:
    """Return the results with the small files that may be published, and log which those are.

    The files that the results already hold serve for cells whose files have changed since.
    """
    embedder = _Embedder(cache, results.files)
    cells = [embedder.add_cell(cell) for cell in results.cells]
    if embedder.names:
        log.info("Stored with the results, and so published: %s", describe_files(embedder.names))
    if embedder.held_back:
        log.info("Not stored with the results: %s", describe_held_back(embedder.held_back))
    return replace(results, cells=cells, files=embedder.files)


class _Embedder:
    """Collects the files of cells, as base64 by digest."""

    def __init__(self, cache: FileCache, earlier: dict[str, str]) -> None:
        self.files: dict[str, str] = {}
        self.names: set[str] = set()
        self.held_back: dict[str, str] = {}
        self._cache = cache
        self._packed = dict(earlier)
        self._room = _MAX_TOTAL_BYTES
        self._done: dict[object, dict[str, str]] = {}

    def add_cell(self, cell: CellResult) -> CellResult:
        """Add a cell's files. Return the cell with the digests of those that it read in a project."""
        recipe = cell.recipe
        if recipe is None:
            return cell
        digests: dict[str, str] = {}
        packages = {package.file.digest for package in recipe.environment.pip.local}
        for name, file in (*recipe.files.items(), *recipe.environment.sources.items()):
            # A replay needs the whole of a local package, so a part of it would be of no use.
            if not file.digest or (file.digest in packages and recipe.is_project(file)):
                continue
            read = list_read(cell, name) if name in recipe.watched_folders else None
            if read is None and name in recipe.watched_folders:
                continue
            key = (name, file, None if read is None else frozenset(read))
            if key not in self._done:
                self._done[key] = self._add_entry(cell, recipe, name, file, read)
            digests |= self._done[key]
        return replace(cell, read_files=cell.read_files and {path: digests.get(path) for path in cell.read_files})

    def _add_entry(
        self, cell: CellResult, recipe: Recipe, name: str, file: FileRef, read: list[str] | None
    ) -> dict[str, str]:
        """Add one entry of `files` or `sources`, whole or as the files that were read. Return their digests by path."""
        if not self._cache.has(file) or (self._cache.path(file).is_dir() and self._cache.read_ignored(file) is None):
            stored = {f"{name}/{path}": (cell.read_files or {})[f"{name}/{path}"] for path in read or ()}
            pairs = (stored or {name: file.digest}).items()
            return {path: digest for path, digest in pairs if digest and self._keep(path, digest)}
        content = self._cache.path(file)
        names = read if read is not None else list_file_names(content) if content.is_dir() else [""]
        if sum((content / path).stat().st_size for path in names if (content / path).exists()) > _MAX_FILE_BYTES:
            return {}
        selection = select_shared(recipe, file, read, self._cache)
        self.held_back |= {str(Path(name, path)): reason for path, reason in selection.held_back.items()}
        if read is None:
            if len(selection.shared) == len(names):
                self._add(name, file)
            return {}
        parts = {f"{name}/{path}": FileRef(path, hash_path(content / path)) for path in selection.shared}
        self._cache.add_local(content, parts.values())
        return {path: str(part.digest) for path, part in parts.items() if self._add(path, part)}

    def _add(self, name: str, file: FileRef) -> bool:
        digest = str(file.digest)
        if digest not in self._packed:
            self._packed[digest] = b64encode(self._cache.pack(file)).decode()
        return self._keep(name, digest)

    def _keep(self, name: str, digest: str) -> bool:
        text = self._packed.get(digest)
        if text and digest not in self.files and len(text) <= self._room:
            self.files[digest] = text
            self._room -= len(text)
        if digest in self.files:
            self.names.add(name)
        return digest in self.files


def restore_files(
    cell: CellResult, recipe: Recipe, results: Results, cache: FileCache, *, with_history: bool = True
) -> Recipe:
    """Put a recipe's local files in the cache, from the results or from a folder that still has them.

    In the returned recipe, a project that is not here is replaced by the files that the cell read in it.
    """
    try:
        packages = (package.name for package in recipe.environment.pip.local)
        for name in (*recipe.files, *recipe.environment.sources, *packages, *(cell.read_files or ())):
            scalars.relative_path(name)
        needed = [file for file in recipe.local_files if with_history or not file.is_history]
        missing = [file for file in needed if not _restore(file, results, cache)]
        parts = {
            name: _assemble(cell, name, results, cache)
            for name in recipe.watched_folders
            if recipe.files[name] in missing
        }
    except (ValueError, EOFError, tarfile.TarError) as error:
        raise EnvdoctorError(f"The results' files are damaged: {error}") from None
    recipe = replace(recipe, files=recipe.files | {name: part for name, part in parts.items() if part})
    for file in recipe.local_files:
        if file in missing:
            raise Unavailable(
                f'"{file.path}" could not be restored: it is not in the results, and no file here has its content. '
                "Run this in the matrix's folder, as it was then."
            )
    return recipe


def _restore(file: FileRef, results: Results, cache: FileCache) -> bool:
    """Put a file or folder in the cache. A folder of the user's counts only if it is known what git ignores in it."""
    if not cache.has(file) or (cache.path(file).is_dir() and cache.read_ignored(file) is None):
        matrix = Path(results.source)
        for folder in (matrix.parent, Path(), shipped("matrices")):
            # From another folder than the matrix's, a path such as ../.. may be the whole disk.
            if ".." in Path(str(file.path)).parts and not (folder / matrix.name).is_file():
                continue
            with suppress(OSError, SetupError):
                if file.is_history or hash_path(folder / str(file.path)) == file.digest:
                    cache.add_own(folder, [file])
                    return True
        if file.digest not in results.files:
            return False
        cache.unpack(file, b64decode(results.files[file.digest]))
    return True


def _assemble(cell: CellResult, name: str, results: Results, cache: FileCache) -> FileRef | None:
    """Return a folder with the files that a cell read in a project, or None if one of them is not stored."""
    read = list_read(cell, name)
    parts = [FileRef(path, (cell.read_files or {})[f"{name}/{path}"]) for path in read or ()]
    if read is None or any(part.digest not in results.files for part in parts):
        return None
    with tempfile.TemporaryDirectory(prefix="envdoctor-") as folder:
        for part in parts:
            cache.unpack(part, b64decode(results.files[str(part.digest)]))
            copy(cache.path(part), Path(folder, str(part.path)))
        file = FileRef(".", hash_path(Path(folder)), publish="needed")
        cache.add_local(Path(folder), [file])
    return file


def register_secrets(cell: Cell) -> None:
    """Keep a cell's secrets out of its logs."""
    shown = " ".join([*cell.values.values(), *cell.recipe.environment.pip.named])
    register_variables(_find_variables(cell) | _find_arguments(cell), needed=True, shown=shown)
    register_variables(read_passed_variables(cell.recipe), shown=shown)


def make_stored_recipe(cell: Cell) -> Recipe:
    """Return a cell's recipe with clean URLs, and with a variable of `pass_env` in place of each secret."""
    recipe, variables, arguments = cell.recipe, _find_variables(cell), _find_arguments(cell)
    if variables or arguments:
        spec = recipe.environment
        recipe = replace(
            recipe,
            environment=replace(spec, setup=tuple(refer_to_variables(script, arguments) for script in spec.setup)),
            env={name: value for name, value in recipe.env.items() if name not in variables},
            pass_env=tuple(dict.fromkeys([*recipe.pass_env, *variables, *arguments])),
            build=recipe.build and refer_to_variables(recipe.build, arguments),
            run=refer_to_variables(recipe.run, arguments),
        )
    encoded = msgspec.json.encode(recipe)
    if b"://" not in encoded:
        return recipe
    return msgspec.json.decode(clean_urls(encoded.decode()), type=Recipe)


def _find_variables(cell: Cell) -> dict[str, str]:
    """Return the secrets under `env`. The value of an axis is none: it names the cell."""
    return {
        name: value
        for name, value in cell.recipe.env.items()
        if not may_show(name, value, needed=True) and value not in cell.values.values()
    }


def _find_arguments(cell: Cell) -> dict[str, str]:
    recipe = cell.recipe
    secrets = find_secrets("\n".join([*recipe.environment.setup, recipe.build or "", recipe.run]))
    return {name: value for name, value in secrets.items() if value not in cell.values.values()}
