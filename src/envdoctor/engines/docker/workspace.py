"""A `Workspace` as a chain of untagged images."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import docker
from msgspec.structs import replace

from envdoctor.engines import inventory
from envdoctor.engines.build import COMPILE, POST_LINK, post_link_command
from envdoctor.engines.docker.build_container import BuildContainer
from envdoctor.engines.docker.client import engine_errors
from envdoctor.engines.docker.dockerfile import CONDA, render_pip_script
from envdoctor.engines.protocol import AttemptResult, BuiltEnvironment, Engine
from envdoctor.errors import SetupError
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import Recipe
from envdoctor.packages.command import InstallCommand
from envdoctor.packages.conda.installer import CondaPackage, CondaTarget
from envdoctor.supervisor.protocol import Step

_VENV = "/opt/venv"
# Docker allows about 120 layers.
_MAX_CHANGES = 60


class DockerWorkspace:
    """Implements `Workspace`. Each change is one small layer on the one before."""

    def __init__(self, engine: Engine, base: BuiltEnvironment, new_container: Callable[[], BuildContainer]) -> None:
        self._environment = base
        self._new_container = new_container
        self._engine = engine
        self._images: list[str] = []
        # What the next change must do first.
        self._preparation = ""

    @property
    def is_reusable(self) -> bool:
        """Return whether the image has room for more layers."""
        return len(self._images) < _MAX_CHANGES

    def add_venv(self) -> None:
        """Hide the base's own pip packages. To save a layer, the first install creates the environment."""
        self._set_prefix("VIRTUAL_ENV", _VENV)
        self._preparation = f'"$UV" venv -q --no-config --no-project --python {CONDA}/bin/python {_VENV}\n'

    def add_conda(self, packages: list[CondaPackage], target: CondaTarget) -> None:
        """Add a conda prefix to a base that has none."""
        self._set_prefix("CONDA_PREFIX", CONDA)
        with self._new_container().resolvers.link_for_container(packages, target, CONDA) as folder:
            self._change(POST_LINK, post_link_command(), {CONDA: folder})
        result = self._new_container().run_offline(self._environment.handle, self._export_paths() + inventory.SCRIPT)
        self._environment = replace(self._environment, variables=inventory.read_inventory(result).variables)

    def install(self, command: InstallCommand) -> StepResult:
        """Run a pip command, and keep the result as a layer."""
        inputs = self._new_container().locate_files(command)
        variables = self._environment.variables
        python = f"{variables.get('VIRTUAL_ENV', CONDA)}/bin/python"
        script = render_pip_script(f"export UV_PYTHON={python}\n{command.script}", files=command.files, then=COMPILE)
        result = self._change(command.prelude + self._preparation + script, command, inputs)
        self._preparation = ""
        return result

    def attempt(self, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Run the steps in a new container."""
        return self._engine.attempt(self._environment, recipe, steps)

    def close(self) -> None:
        """Remove the images, the newest first."""
        for image in reversed(self._images):
            with suppress(SetupError), engine_errors(), suppress(docker.errors.NotFound):
                self._new_container().client.api.remove_image(image, force=True, noprune=True)

    def _set_prefix(self, name: str, prefix: str) -> None:
        variables = self._environment.variables
        variables = variables | {name: prefix, "PATH": f"{prefix}/bin:{variables['PATH']}"}
        self._environment = replace(self._environment, variables=variables)

    def _export_paths(self) -> str:
        """Return the script that sets what the image's configuration does not have."""
        script = ""
        for name in ("CONDA_PREFIX", "VIRTUAL_ENV"):
            if name in self._environment.variables:
                script += f'export {name}={self._environment.variables[name]}; export PATH="${name}/bin:$PATH"\n'
        return script

    def _change(self, script: str, command: InstallCommand, inputs: Mapping[str, Path]) -> StepResult:
        script = self._export_paths() + script
        with engine_errors():
            result, image = self._new_container().change(self._environment.handle, script, command, inputs)
        self._images.append(image)
        self._environment = replace(self._environment, handle=image)
        return result
