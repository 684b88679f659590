"""A shell command that resolves or installs packages inside an environment."""

from collections.abc import Callable

from msgspec import Struct

from envdoctor.errors import SetupError
from envdoctor.matrix.recipe import FileRef


class InstallCommand(Struct, frozen=True):
    """A script, with what it needs to run.

    `script` works alone, as in a Dockerfile. `prelude` and `variables` add this machine's cache and settings.
    `classify_failure` turns the output of a failed run into an error.
    """

    script: str
    classify_failure: Callable[[str], SetupError]
    files: dict[str, FileRef]
    variables: dict[str, str]
    prelude: str = ""
    # Where its packages come from. Another index may have other files under the same names.
    sources: tuple[str, ...] = ()
