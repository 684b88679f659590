from contextlib import closing
from pathlib import Path

import pytest

from tests.doctor.images.pairs import Images, list_changes


def test_a_file_and_a_secret_variable_are_found_between_two_images(docker_user, docker_client):
    with closing(Images(docker_client, docker_user)) as images:
        good = images.build("RUN echo 1 > /etc/role && echo a > /opt/data\nENV API_KEY=hunter2hunter2 A=1\nUSER nobody")
        bad = images.build("RUN echo 2 > /etc/role && echo a > /opt/data && chmod 600 /opt/data\nUSER nobody")
        script = 'echo "$API_KEY" > made-here; cat made-here /opt/data && printenv API_KEY'
        answer = images.diagnose(good, bad, "sh", "-c", script)
    assert list_changes(answer) == [[("env", "API_KEY")], [("file", "/opt/data")]]
    assert answer["differences"] == 4
    assert not (docker_user.folder / "made-here").exists()
    for path in (docker_user.folder / ".envdoctor").rglob("*"):
        assert path.is_dir() or b"hunter2" not in path.read_bytes()


@pytest.mark.slow
def test_an_images_program_and_data_file_are_tried_here(docker_user, docker_client):
    script = "printf '#!/bin/sh\\ncat /opt/greeting/text' > /usr/bin/greet && chmod +x /usr/bin/greet"
    with closing(Images(docker_client, docker_user)) as images:
        good = images.build(f"RUN {script} && mkdir /opt/greeting && echo hello > /opt/greeting/text")
        answer = images.diagnose(good, "here", "greet")
    assert list_changes(answer) == [[("file", "/opt/greeting/text")], [("program", "greet")]]
    assert (answer["fix"], answer["fix_tested"], Path("/opt/greeting").exists()) == (None, False, False)


def test_an_image_that_does_not_exist_is_bad_usage(docker_user):
    done = docker_user("diagnose", "--good", "image:no-such-image:1", "--bad", "here", "--", "true")
    assert (done.code, "Cannot use the image no-such-image:1" in done.err) == (2, True)
