import re
import subprocess

from tests.nightly.github import ROOT
from tests.support.command import COMMAND


def test_the_documented_line_prints_only_on_a_night_that_fails(user):
    [line] = re.findall(r"(?m)^17 3 \* \* \* (.*)", (ROOT / "docs/nightly.md").read_text())
    (user.folder / ".local/bin").mkdir(parents=True)
    (user.folder / ".local/bin/envdoctor").symlink_to(COMMAND)
    env = user.variables({"HOME": user.folder, "PATH": "/usr/bin:/bin", "DOCKER_HOST": f"unix://{user.folder}/none"})
    mails = []
    for code in (0, 1):
        user.write("project/matrices/m.yaml", f"run: exit {code}")
        command = ["sh", "-c", line.replace("/srv/www", "~/www")]
        mails.append(subprocess.check_output(command, env=env, stderr=subprocess.STDOUT, text=True))
    assert mails[0] == "" and "unexpected" in mails[1]
    assert 'term="regressed"' in (user.folder / "www/envdoctor/feed.xml").read_text()
