"""Write and read a snapshot: what `here` gives, as JSON that holds no secret."""

import logging
import os
import re
from collections.abc import Collection
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from envdoctor.doctor.model import Reading, Side
from envdoctor.doctor.sides.environment import read_here
from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.scalars import SETTINGS
from envdoctor.packages.listings.read import remove_code_fences
from envdoctor.privacy.redaction import MASK, clean_urls, is_public
from envdoctor.privacy.variables import may_show, split_variables
from envdoctor.util.clock import format_timestamp, now
from envdoctor.util.platforms import host_platform

log = logging.getLogger(__name__)

FORMAT = 1
# A snapshot comes from a stranger, and its names and versions end up in the arguments of installers.
Word = Annotated[str, Meta(pattern=r"\A\w[\w.+!~:-]{0,200}\Z")]
Location = Annotated[str, Meta(pattern=r"\A(/[^\x00-\x1f]*|[\w+]+://\S+)\Z")]


class Snapshot(Struct, frozen=True):
    """The content of a snapshot file. A later release may add fields, and keeps the format number."""

    envdoctor_snapshot: int
    taken: str = ""
    platform: str = ""
    python: Annotated[str, Meta(pattern=r"\A\d[\w.+]{0,20}\Z")] | None = None
    machine: dict[str, str] | None = None
    env: dict[str, str] | None = None
    hidden_env: list[str] = []
    pip: dict[Word, Word] | None = None
    urls: dict[Word, Location] = {}
    editable: dict[Word, Location] = {}
    conda: dict[Word, Word] | None = None
    conda_builds: dict[Word, Word] = {}
    conda_as_pip: dict[Word, Word] = {}
    apt: dict[Word, Word] | None = None
    conda_channels: dict[Word, str] = {}


def take_snapshot(python: str | None, named: Collection[str] = ()) -> Snapshot:
    """Describe this machine, with the Python on PATH unless another is given. `named` variables are wanted in it."""
    reading = read_here(python)
    side = reading.side
    env = {name: value for name, value in (side.env or {}).items() if may_show(name, value, needed=name in named)}
    for name in set(named) - env.keys():
        reason = "it is not set" if name not in os.environ else "it could be a secret, or belongs to this login"
        log.warning("%s is left out: %s.", name, reason)
    return Snapshot(
        FORMAT,
        taken=format_timestamp(now()),
        platform=host_platform(),
        python=side.python,
        machine=side.machine,
        env=env,
        hidden_env=sorted({*reading.hidden, *(side.env or ())} - env.keys()),
        pip=side.pip,
        urls={name: _clean_location(url) for name, url in side.urls.items()},
        editable={name: _clean_location(url) for name, url in side.editable.items()},
        conda=side.conda,
        conda_builds=side.conda_builds,
        conda_as_pip=reading.conda_as_pip,
        apt=side.apt,
        conda_channels={name: url if is_public(url) else "(private)" for name, url in reading.channels.items()},
    )


def _clean_location(url: str) -> str:
    """Return a package's address without its secrets. A query that had one is of no use any more."""
    return re.sub(rf"\?[^#]*{re.escape(MASK)}[^#]*", "", clean_urls(url))


def is_snapshot(text: str) -> bool:
    """Return whether a text is meant to be a snapshot."""
    return '"envdoctor_snapshot"' in text


def read_snapshot(label: str, text: str) -> Reading:
    """Read a snapshot as a side."""
    number = re.search(r'"envdoctor_snapshot"\s*:\s*(\d{1,9})', text)
    if number and int(number[1]) > FORMAT:
        raise EnvdoctorError(f"{label} was written by a newer envdoctor. Upgrade envdoctor to read it.")
    try:
        snapshot = msgspec.json.decode(remove_code_fences(text), type=Snapshot)
    except (msgspec.DecodeError, RecursionError) as error:
        raise EnvdoctorError(f"{label} is not a valid snapshot: {error}.") from None
    env, hidden = split_variables(snapshot.env or {})
    machine = {name: value for name, value in (snapshot.machine or {}).items() if name in SETTINGS}
    side = Side(
        label,
        "snapshot",
        snapshot.python,
        pip=snapshot.pip,
        conda=snapshot.conda,
        apt=snapshot.apt,
        env=None if snapshot.env is None else env,
        machine=machine or None,
        conda_builds=snapshot.conda_builds,
        urls=snapshot.urls,
        editable=snapshot.editable,
    )
    if snapshot.platform not in ("", host_platform()):
        side.notes.append(f"{label} was taken on {snapshot.platform}, and is tried on {host_platform()}.")
    return Reading(side, [*snapshot.hidden_env, *hidden], snapshot.conda_as_pip, channels=snapshot.conda_channels)
