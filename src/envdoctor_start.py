"""Start the command, whatever PYTHONPATH and LD_LIBRARY_PATH hold. People run envdoctor because those are wrong.

This is outside the package, which imports modules that such a path can hide. The variables keep their values.
"""

import os
import sys

# It stays set while the loader's variables do not apply to envdoctor's own process.
_RESTARTED = "ENVDOCTOR_RESTARTED"
_KEPT = "ENVDOCTOR_KEPT_"


def start() -> int:
    """Run the command line, and return its exit code."""
    added = {os.path.abspath(folder) for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep)}
    if os.environ.get("PYTHONPATH") and not sys.flags.ignore_environment:
        sys.path[:] = [folder for folder in sys.path if folder not in added or folder == os.path.dirname(__file__)]
    kept = [name for name in os.environ if name.startswith(_KEPT)]
    for name in kept:
        os.environ[name.removeprefix(_KEPT)] = os.environ.pop(name)
    if not kept:
        os.environ.pop(_RESTARTED, None)
        _restart_without_loader_variables()
    from envdoctor.cli.main import main

    return main()


def _restart_without_loader_variables() -> None:
    """The loader reads them only once. Some Pythons need them, as on clusters, so that is tried first."""
    names = [name for name in os.environ if name.startswith(("LD_", "DYLD_"))]
    if not names:
        return
    variables = {_KEPT * (name in names) + name: value for name, value in os.environ.items()} | {_RESTARTED: "1"}
    quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    probe = [sys.executable, "-I", "-S", "-c", "import _ctypes, _ssl, zlib"]
    if not os.waitpid(os.posix_spawn(sys.executable, probe, variables, file_actions=quiet), 0)[1]:
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], variables)
