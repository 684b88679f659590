from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from envdoctor.engines.build_order import BuildSteps, add_steps
from envdoctor.matrix.recipe import EnvironmentSpec


def list_steps(spec, conda_packages=(), sources=()):
    builder = Mock(BuildSteps)
    add_steps(builder, spec, list(conda_packages), dict(sources))
    return [name.removeprefix("add_") for name, _, _ in builder.method_calls]


def test_the_most_widely_shared_steps_come_first():
    spec = EnvironmentSpec(apt=("gcc",), dockerfile="RUN true", setup=("one", "two"))
    spec = replace(spec, pip=replace(spec.pip, named=("six",)))
    assert list_steps(spec, ["python"]) == ["apt", "conda", "pip", "sources", "dockerfile", "setup", "setup"]


def test_an_empty_environment_has_no_steps():
    assert list_steps(EnvironmentSpec()) == []


@pytest.mark.parametrize(("keys", "step"), [({"setup": ("true",)}, "setup"), ({"dockerfile": "USER 1"}, "dockerfile")])
def test_the_sources_folder_is_created_even_without_sources(keys, step):
    assert list_steps(EnvironmentSpec(**keys)) == ["sources", step]
