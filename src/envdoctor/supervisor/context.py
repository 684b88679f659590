"""Read what a reader needs beside a stack: the repro's source lines, and the packages that own its libraries."""

from .owners import find_owner
from .protocol import Reply
from .sources import find_places, read_sources

_MAX_LIBRARIES = 12
_RECENT_CHARACTERS = 64 << 10


def read_context(reply: Reply, folder: str) -> Reply:
    """Return the `sources` and `owners` for the stacks and the output in a step's reply."""
    frames = []
    for crash in reply["deaths"]:
        frames += crash.get("frames", [])
    for process in reply["processes"]:
        for thread in (*process["threads"], *process["tasks"]):
            frames += thread.get("python_frames", []) + thread.get("frames", [])
    places = []
    without_lines = []
    for frame in frames:
        places += [(each["file"], each["line"]) for each in (*frame.get("inlined", ()), frame) if each.get("line")]
        if frame["library"] and not frame.get("file"):
            without_lines.append(frame["library"])
    # A relative path in debug information is from another machine's build.
    places = [place for place in places if place[0] and (place[0].startswith("/") or place[0].endswith(".py"))]
    places += find_places(reply["stderr"] + "\n" + reply["output"][-_RECENT_CHARACTERS:])
    libraries = list(dict.fromkeys(without_lines))[:_MAX_LIBRARIES]
    return {
        "sources": read_sources(folder, places),
        "owners": {library: find_owner(library) or "" for library in libraries},
    }
