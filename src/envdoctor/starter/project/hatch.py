"""Ask hatch for the requirements of a project's environments. Only hatch knows their templates and overrides."""

import tomllib
from pathlib import Path

import msgspec
from msgspec import Struct

from envdoctor.starter.project.tools import Tool, ToolError
from envdoctor.util.fs import decode_text

# hatch installs these for every project, and turns them on only if it is told to.
_TURNED_OFF = ("pytest-randomly", "coverage-enable-subprocess")


class HatchEnvironment(Struct, frozen=True, rename="kebab"):
    """The settings of one environment. Its paths are those of this machine."""

    python: str = ""
    dependencies: list[str] = []
    extra_dependencies: list[str] = []
    features: list[str] = []
    dependency_groups: list[str] = []

    @property
    def requirements(self) -> list[str]:
        """The packages that it lists itself."""
        return [line for line in self.dependencies if not line.startswith(_TURNED_OFF)] + self.extra_dependencies


def read_hatch_environments(folder: Path, scratch: Path) -> dict[str, list[HatchEnvironment]]:
    """Return each environment that the project configures, with one item for each cell of its matrix."""
    try:
        pyproject, own = (
            tomllib.loads(decode_text(path.read_bytes())) if path.is_file() else {}
            for path in (folder / "pyproject.toml", folder / "hatch.toml")
        )
        config = pyproject.get("tool", {}).get("hatch", {}) | own
        if not config.get("envs"):
            return {}
        hatch = Tool("hatch", ["hatch>=1.16,<2", *config.get("env", {}).get("requires", ())], folder, scratch)
        shown = msgspec.json.decode(hatch.run("env", "show", "--json"), type=dict[str, HatchEnvironment])
    except (ValueError, TypeError, AttributeError) as error:
        raise ToolError(str(error)) from None
    # The cells of `default` have no prefix.
    found: dict[str, list[HatchEnvironment]] = {}
    for name, environment in shown.items():
        family = name.partition(".")[0]
        if family in config["envs"] or not family.startswith("hatch-"):
            found.setdefault(family if family in config["envs"] else "default", []).append(environment)
    return found
