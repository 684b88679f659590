import os
import subprocess
import sys

import pytest

from envdoctor.cli.main import main
from envdoctor.packages import interpreter
from tests.support.command import stretch


def test_a_python_that_hangs_at_its_start_is_named_and_ended(tmp_path, monkeypatch, capsys):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    pid = tmp_path / "pid"
    (packages / "a.pth").write_text(f"import os, time; os.symlink(str(os.getpid()), {str(pid)!r}); time.sleep(600)")
    seconds = stretch(2)
    monkeypatch.setattr(interpreter, "_TIMEOUT_SECONDS", seconds)
    assert main(["snapshot", "--python", str(tmp_path / "venv")]) == 3
    assert (
        f"venv/bin/python did not finish within {seconds} s. Something may block its start" in capsys.readouterr().err
    )
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.readlink().name), 0)
