import os
import subprocess
import sys

import pytest

from envdoctor.cli.main import main
from envdoctor.packages import interpreter


def test_a_python_that_hangs_at_its_start_is_named_and_ended(tmp_path, monkeypatch, capsys):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    pid = tmp_path / "pid"
    (packages / "a.pth").write_text(f"import os, time; os.symlink(str(os.getpid()), {str(pid)!r}); time.sleep(600)")
    monkeypatch.setattr(interpreter, "_TIMEOUT_SECONDS", 2)
    assert main(["snapshot", "--python", str(tmp_path / "venv")]) == 3
    assert "venv/bin/python did not finish within 2 s. Something may block its start" in capsys.readouterr().err
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.readlink().name), 0)
