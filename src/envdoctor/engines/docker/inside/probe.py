"""Describe an image as its own user sees it."""

import json
import os
import shutil
import subprocess
from contextlib import suppress
from typing import Any

from envdoctor.supervisor import installed, machine

# It runs on any Python from 2.7 on.
_DESCRIBE = (
    "import sys; sys.path[:] = filter(None, sys.path); import json, platform; "
    "print('\\n' + json.dumps([platform.python_version(), sys.prefix, sys.path]))"
)


def describe_image() -> dict[str, Any]:
    """Return the image's user, its Python and that Python's packages."""
    version, prefix, path = None, os.environ.get("CONDA_PREFIX"), []
    program = shutil.which("python") or shutil.which("python3")
    if program:
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            output = subprocess.check_output([program, "-B", "-c", _DESCRIBE], stdin=subprocess.DEVNULL, timeout=60)
            version, prefix, path = json.loads(output.strip().rpartition(b"\n")[2])
    return {
        "user": {"uid": os.getuid(), "gid": os.getgid(), "groups": os.getgroups(), "home": os.environ.get("HOME", "/")},
        "machine": machine.read_settings(),
        "python": version,
        "python_path": [os.path.realpath(folder) for folder in path],
        "interpreter": program if version else None,
        "prefix": prefix and os.path.realpath(prefix),
        "records": installed.read_records(path, prefix),
    }
