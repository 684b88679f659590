from unittest.mock import MagicMock

import pytest

from envdoctor.engines.docker.bases import Base
from envdoctor.engines.docker.image_builder import ImageBuilder
from envdoctor.matrix.recipe import EnvironmentSpec, Requirements

STEPS = ("_add_apt", "_add_conda", "_add_pip", "_add_sources", "_add_fragment", "_add_layer")


def list_steps(spec, conda_packages=()):
    container, steps = MagicMock(), MagicMock()
    container.context.spec = spec
    container.resolvers.solve_conda.return_value = list(conda_packages)
    builder = ImageBuilder(container, Base("id", "x86_64", "2.36", [], {}))
    for name in STEPS:
        setattr(builder, name, getattr(steps, name.removeprefix("_add_")))
    builder.build({})
    return [name for name, _, _ in steps.method_calls]


def test_the_most_widely_shared_steps_come_first():
    spec = EnvironmentSpec(apt=("gcc",), pip=Requirements(named=("six",)), dockerfile="RUN true", setup=("a", "b"))
    assert list_steps(spec, [MagicMock()]) == ["apt", "conda", "pip", "sources", "fragment", "layer", "layer"]


def test_an_empty_environment_has_no_steps():
    assert list_steps(EnvironmentSpec()) == []


@pytest.mark.parametrize(("keys", "step"), [({"setup": ("true",)}, "layer"), ({"dockerfile": "USER 1"}, "fragment")])
def test_the_sources_folder_is_created_even_without_sources(keys, step):
    assert list_steps(EnvironmentSpec(**keys)) == ["sources", step]
