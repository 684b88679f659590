import socket

import pytest

from envdoctor import run


def test_a_fast_test_cannot_open_an_engine(tmp_path, fast_tier_violations):
    (tmp_path / "m.yaml").write_text("run: 'true'")
    with pytest.raises(pytest.fail.Exception):
        run(tmp_path / "m.yaml", engine="local", out=tmp_path / "site")
    assert fast_tier_violations.pop() == "open a LocalEngine"


def test_a_fast_test_can_connect_only_to_loopback(tmp_path, monkeypatch, fast_tier_violations):
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind("engine.sock")
        server.listen()
        with pytest.raises(pytest.fail.Exception):
            client.connect("engine.sock")
    assert fast_tier_violations.pop() == "connect to engine.sock"


def test_a_test_with_an_index_is_not_fast(request, index):
    assert request.node.get_closest_marker("fast") is None
