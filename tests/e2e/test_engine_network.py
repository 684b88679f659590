"""What containers can reach. The answers differ between the engines of `tox -e engines`."""

import pytest

from envdoctor.engines.choose import connect_to_docker


@pytest.fixture
def client(docker_client):
    return connect_to_docker()


def test_only_a_repro_that_asks_for_it_has_a_network(docker_user, client, index):
    done = docker_user.run(f"""
        run: |
          test "$(tail -n +2 /proc/net/route)" || exit 1
          if (exec 3<>/dev/tcp/127.0.0.1/{index.server_port}); then echo host; else echo bridge; fi 2>/dev/null
        axes: {{with: {{values: {{network: {{network: true}}, none: {{network: false}}}}}}}}
    """)
    assert done.outcomes == {"with=network": "pass", "with=none": "fail"}
    assert docker_user.log(done.cells["with=network"]).strip() == client.network


def test_an_index_on_loopback_works_or_is_said_to_be_out_of_reach(docker_user, client, index, pkg):
    index.publish(pkg, "1.0")
    matrix = f"python: 3.11\npip: {pkg}\nrun: python -c 'import {pkg}'"
    cell = docker_user.run(matrix, PIP_INDEX_URL=index.url, UV_HTTP_RETRIES=0).cell
    if client.shares_this_machine:
        assert cell["outcome"] == "pass"
    else:
        assert cell["outcome"] == "unavailable"
        assert f"loopback address, port {index.server_port}. Use an address" in cell["summary"]
