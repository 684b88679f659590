from functools import cache

import pytest

from tests.real.measured import run
from tests.support.command import User


@pytest.fixture(scope="session")
def shipped(tmp_path_factory, request):
    """Runs a matrix once on an engine, however many tests ask."""

    @cache
    def measured(name, engine):
        if engine == "docker":
            request.getfixturevalue("docker_client")
        return run(User(tmp_path_factory.mktemp(name), engine=engine), name)

    return measured
