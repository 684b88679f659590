from functools import cache

import pytest

from tests.real.matrix_runs import run
from tests.support.command import User


@pytest.fixture(scope="session")
def run_shipped(tmp_path_factory, request):
    """Runs a matrix once on an engine, however many tests ask."""

    @cache
    def run_once(name, engine):
        if engine == "docker":
            request.getfixturevalue("docker_client")
        return run(User(tmp_path_factory.mktemp(name), engine=engine), name)

    return run_once
