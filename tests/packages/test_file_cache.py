import os

import pytest

from envdoctor.matrix.local_files import hash_path
from envdoctor.matrix.recipe import FileRef
from envdoctor.packages.file_cache import FileCache
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.settings import Settings
from tests.support.index import tar_of


def open_cache(folder):
    return FileCache(Settings(folder), ResolutionCache(Settings(folder)))


def test_a_folder_reaches_another_cache(tmp_path):
    (tmp_path / "code/bin").mkdir(parents=True)
    (tmp_path / "code/bin/go").touch(0o755)
    file = FileRef(path="code", digest=hash_path(tmp_path / "code"))
    first, second = open_cache(tmp_path / "first"), open_cache(tmp_path / "second")
    first.add_local(tmp_path, [file])
    second.unpack(file, first.pack(file))
    assert os.access(second.path(file) / "bin/go", os.X_OK)


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    with pytest.raises(ValueError, match="not a file or folder inside"):
        open_cache(tmp_path).unpack(FileRef(path="a", digest="0" * 64), tar_of({"../escaped": "x"}, "w:gz"))
    assert not list(tmp_path.rglob("escaped"))
