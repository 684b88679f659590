"""Notice a command that does not use the Python of its trial. No difference between packages can then show."""

import re
from collections.abc import Sequence

# They make environments of their own.
_OWN_ENVIRONMENT = re.compile(r"(?<![\w./-])(?:tox|nox|uvx|pipx run|hatch (?:run|test)|conda run)(?![\w.-])")
_PYTHON_FILE = re.compile(r"(.*/(?:site|dist)-packages)/|(.*/lib(?:64)?/python3\.\d+t?)/")


def find_bypass(command: str, opened: Sequence[str], python: str | None, folders: Sequence[str] | None) -> str:
    """Return how a run went around its environment, or "".

    `python` is that environment's series. `folders` are those of its path, or None if they are not known.
    """
    if tool := _OWN_ENVIRONMENT.search(command):
        return f"{tool[0]} runs it in an environment of its own"
    used = dict.fromkeys(match[1] or match[2] for path in opened if (match := _PYTHON_FILE.match(path)))
    if folders is None:
        named = re.findall(r"\bpython(3\.\d+)\b", " ".join(used or [command]))
        fixed = re.search(r"\buv run\b|\S*venv/bin/\S+", command)
        if named and python not in named:
            return f"it starts Python {named[0]}"
        return f"{fixed[0]} starts the project's own environment" if fixed else ""
    foreign = [folder for folder in used if folder not in folders]
    # A tool that is written in Python may run beside the environment's.
    is_only_foreign = not any(folder in folders for folder in used)
    made = [folder for folder in foreign if re.search(r"/\.(?:tox|nox)/", folder)]
    return f"it starts the Python that has {[*made, *foreign][0]}" if made or (foreign and is_only_foreign) else ""
