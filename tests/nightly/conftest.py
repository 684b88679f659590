import pytest

from tests.nightly.github import GitHub


@pytest.fixture
def github(tmp_path):
    """Its runners have no container engine."""
    github = GitHub(tmp_path, env={"DOCKER_HOST": f"unix://{tmp_path}/none.sock"})
    yield github
    github.server.shutdown()
    github.server.server_close()
