import io
import tarfile

from envdoctor.util.fs import extract_files


def test_a_file_keeps_its_time_and_may_still_be_run(tmp_path, monkeypatch):
    """Without `extractall`, whose filter Python 3.11.2 lacks."""
    monkeypatch.delattr(tarfile.TarFile, "extractall")
    entry = tarfile.TarInfo("bin/go")
    entry.size, entry.mode, entry.mtime = 2, 0o4711, 1_000_000
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(entry, io.BytesIO(b"go"))
    with tarfile.open(tmp_path / "a.tar") as archive:
        extract_files(archive, tmp_path / "out")
    file = tmp_path / "out/bin/go"
    assert (file.read_text(), file.stat().st_mode & 0o7777, file.stat().st_mtime) == ("go", 0o755, 1_000_000)
