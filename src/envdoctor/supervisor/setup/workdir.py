"""Create and remove the temporary folder of one request."""

import binascii
import os
import shutil


def new_scratch_path(parent: str) -> str:
    """Return a random path under `parent`. The folder is not created."""
    return os.path.join(parent, f"envdoctor-{os.urandom(6).hex()}")


def create_workdir(
    scratch: str, files: dict[str, str], env: dict[str, str], inline_files: dict[str, tuple[int, str]] | None = None
) -> str:
    """Create the working folder, copy the files into it, and return its path.

    It also creates folders for HOME and TMPDIR, and adds these to `env` unless they are set.
    """
    work, home, temporary = (os.path.join(scratch, name) for name in ("work", "home", "tmp"))
    for folder in (work, home, temporary):
        os.mkdir(folder)
    env.setdefault("HOME", home)
    env.setdefault("TMPDIR", temporary)
    for name, source in files.items():
        target = os.path.normpath(os.path.join(work, name))
        if not target.startswith(work + os.sep):
            raise ValueError(f"{name} is outside the working folder")
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if inline_files and source in inline_files:
            mode, content = inline_files[source]
            with open(target, "wb") as file:
                file.write(binascii.a2b_base64(content))
            os.chmod(target, mode)
        elif os.path.isdir(source):
            shutil.copytree(source, target, dirs_exist_ok=True)
        else:
            shutil.copy2(source, target)
    return work


def remove_scratch(scratch: str) -> None:
    """Remove the folder, whatever the repro has left in it."""
    try:
        shutil.rmtree(scratch)
    except FileNotFoundError:
        pass
    except (OSError, RecursionError):
        # A repro may leave folders that are read-only, or deeper than Python can follow.
        script = 'exec 2>/dev/null >&2; chmod -R u+rwX -- "$0"; rm -rf -- "$0"'
        os.spawnle(os.P_WAIT, "/bin/sh", "sh", "-c", script, scratch, {"PATH": os.defpath})
