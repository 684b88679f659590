"""Keep a crash from writing a core dump."""

import resource


def disable_core_dumps() -> None:
    """Set the soft limit only, since many repros start with `ulimit -c unlimited`.

    Linux ignores a limit of 0 when dumps go to a program, as on Ubuntu and WSL. A limit of 1 stops both kinds.
    """
    _, hard = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (1 if hard else 0, hard))
