import os
from contextlib import closing

from envdoctor.engines import supervisor_client
from envdoctor.engines.supervisor_client import SupervisorPool, start_early


def test_a_pool_takes_an_early_supervisor_and_the_other_is_stopped(tmp_path):
    request = {"steps": [{"script": "echo hi", "timeout": 60}], "env": {"PATH": os.defpath}, "scratch": str(tmp_path)}
    with closing(SupervisorPool()) as pool:
        with start_early():
            early = list(supervisor_client._early)
            assert pool.send(request).steps[0].output == "hi\n"
        assert [process.poll() for process in early] == [0, None]
    assert [process.poll() for process in early] == [0, 0]
