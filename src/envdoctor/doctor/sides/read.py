"""Read the two sides that the user named. What a side is follows from its name and its content."""

import re
import sys
from pathlib import Path
from shutil import which

from msgspec.structs import replace

from envdoctor.doctor.model import Reading, Side
from envdoctor.doctor.sides.align import align_sides
from envdoctor.doctor.sides.environment import read_environment, read_here, read_image
from envdoctor.doctor.sides.listing import find_listed_python, read_listing_side
from envdoctor.doctor.sides.snapshot import is_snapshot, read_snapshot
from envdoctor.errors import EnvdoctorError
from envdoctor.settings import Settings
from envdoctor.util.fs import decode_text

MAX_BYTES = 20 << 20
_DATE = re.compile(r"\d{4}-\d\d?-\d\d?(?:T.*)?|\d\d?[./-]\d\d?[./-]\d{2,4}")
_PYTHON_PROGRAM = re.compile(r"(?:python|pypy)[\d.]*t?")
_KINDS = "an environment's folder or Python, a listing or lock file, a snapshot, here, image:NAME or a date"


def read_sides(
    good: str, bad: str, *, good_python: str | None = None, bad_python: str | None = None, settings: Settings
) -> tuple[Side, Side]:
    """Read both sides, so that they differ only in what both of them describe."""
    for python in (good_python, bad_python):
        if python and not re.fullmatch(r"\d\.\d+(\.\d+)?", python):
            raise EnvdoctorError(f'"{python}" is not a version of Python. Write one such as 3.12 or 3.12.4.')
    if _is_date(bad):
        raise EnvdoctorError("Only --good can be a date. It is then made from the packages of --bad.")
    if good == bad == "-":
        raise EnvdoctorError("Only one side can be read from standard input.")
    if _is_date(good):
        from envdoctor.doctor.sides.date import read_date

        side = read_one_side(bad, bad_python, settings, good_python)
        return read_date(good, side, good_python, settings), side
    first, second = _open_side(good, settings), _open_side(bad, settings)
    good_python = _find_python(good, first, good_python, "good")
    bad_python = _find_python(bad, second, bad_python, "bad")
    return align_sides(_finish(good, first, good_python or bad_python), _finish(bad, second, bad_python or good_python))


def read_one_side(label: str, python: str | None, settings: Settings, default_python: str | None = None) -> Side:
    """Read a bad side that no other is compared with."""
    source = _open_side(label, settings)
    reading = _finish(label, source, _find_python(label, source, python, "bad") or default_python)
    return align_sides(replace(reading, hidden=[]), replace(reading, hidden=[]))[1]


def _is_date(label: str) -> bool:
    return bool(_DATE.fullmatch(label)) and not Path(label).exists()


def _open_side(label: str, settings: Settings) -> Reading | str:
    """Read a side. For a listing, return only its text, since its meaning can depend on the other side's Python."""
    if label == "here":
        return read_here()
    if label.startswith("image:"):
        return read_image(label, settings)
    path = Path(label).expanduser()
    if label and path.is_dir():
        return read_environment(label, str(path))
    if _PYTHON_PROGRAM.fullmatch(path.name) and which(str(path)):
        return read_environment(label, str(path))
    if label != "-" and not (label and path.exists()):
        advice = f"For an image, write image:{label}." if ":" in label else f"A side is {_KINDS}."
        raise EnvdoctorError(f'There is no "{label}". {advice}')
    text = _read_text(label, path)
    return read_snapshot(label, text) if is_snapshot(text) else text


def _read_text(label: str, path: Path) -> str:
    try:
        with open(sys.stdin.fileno(), "rb", closefd=False) if label == "-" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise EnvdoctorError(f"Cannot read {label}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise EnvdoctorError(f"{label} is over {MAX_BYTES >> 20} MB, so it is not a listing or a snapshot.")
    return decode_text(data)


def _find_python(label: str, source: Reading | str, given: str | None, end: str) -> str | None:
    if isinstance(source, str):
        return given or find_listed_python(label, source)
    own = source.side.python
    if given and not f"{own}.".startswith(f"{given}."):
        has = f"Python {own}" if own else "no Python"
        raise EnvdoctorError(f"--{end}-python is for a listing or a date. {label} has {has}.")
    return own


def _finish(label: str, source: Reading | str, python: str | None) -> Reading:
    if not isinstance(source, str):
        return source
    is_pipe = not Path(label).expanduser().is_file() or label.startswith("/dev/")
    return read_listing_side(label, source, python, Path() if is_pipe else Path(label).expanduser().parent)
