"""Machine settings, and the variables and names that a healthy program expects, on both engines."""

import os
from pathlib import Path

import pytest

SETTINGS = {
    "cpus": "1",
    "shm": "32M",
    "stack": "1M",
    "open_files": "256",
    "umask": "077",
    "timezone": "Asia/Tokyo",
}
SHOW = "echo $(nproc) $(df --output=size /dev/shm | tail -1) $(ulimit -s) $(ulimit -n) $(umask) $(date +%z)"
SHOWN = "1 32768 1024 256 0077 +0900"


def test_settings_are_applied_stored_and_given_to_the_shell(anywhere):
    anywhere.write("m.yaml", f"machine: {SETTINGS}\nrun: {SHOW}")
    cell = anywhere("matrix", "run", "m.yaml", "--engine", anywhere.engine, "--json").cell
    assert anywhere.log(cell).strip() == SHOWN
    assert SETTINGS.items() <= cell["machine"].items()
    shell = anywhere("matrix", "shell", "m.yaml", "--engine", anywhere.engine, "--", "bash", "-c", SHOW)
    assert shell.out.strip() == SHOWN


def test_a_user_needs_no_passwd_entry_and_still_has_crashes_traced(anywhere):
    if anywhere.engine == "local" and os.geteuid():
        assert anywhere.run("machine: {user: 4321}\nrun: 'true'").cell["outcome"] == "unavailable"
        return
    done = anywhere.run("""
        machine: {user: 4321}
        run: |
          if whoami || touch /etc/written; then exit 1; fi
          getent hosts "$(uname -n)"
          touch here "$HOME/file" "$TMPDIR/file"
          echo "user $(id -u)" > /dev/stderr
          kill -SEGV $$
    """)
    assert (done.cell["outcome"], done.cell["machine"]["user"]) == ("crash", "4321")
    assert "user 4321" in anywhere.log(done.cell)
    assert done.cell["process"] == "bash"


def test_a_setting_that_cannot_be_applied_is_unavailable(anywhere):
    done = anywhere.run("""
        run: 'true'
        axes:
          a:
            values:
              cpus: {machine: {cpus: 9999}}
              files: {machine: {open_files: 4000000000}}
              zone: {machine: {timezone: Mars/Olympus}}
              overridden: {machine: {timezone: Asia/Tokyo}, env: {TZ: UTC}}
    """)
    assert set(done.outcomes.values()) == {"unavailable"}
    assert all("cannot be set to" in cell["summary"] for cell in done.cells.values())


def test_a_missing_locale_is_installed(anywhere):
    if anywhere.engine == "local" and not Path("/usr/share/i18n/locales/de_DE").exists():
        pytest.skip("needs the locales package")
    done = anywhere.run("machine: {locale: de_DE.UTF-8}\nrun: date -d 2020-03-01 +%B")
    assert (anywhere.log(done.cell).strip(), done.cell["machine"]["locale"], done.cell["caveats"]) == (
        "März",
        "de_DE.UTF-8",
        [],
    )


def test_a_variable_that_names_a_missing_locale_or_zone_gets_a_caveat(anywhere):
    cell = anywhere.run("env: {LC_ALL: xx_YY.UTF-8, TZ: Mars/Olympus}\nrun: 'true'").cell
    assert [caveat.partition(",")[0] for caveat in cell["caveats"]] == ["LC_ALL is xx_YY.UTF-8", "TZ is Mars/Olympus"]
    assert (cell["machine"]["locale"], cell["machine"]["timezone"]) == ("C", "UTC")


@pytest.mark.parametrize("anywhere", ["local", pytest.param("docker", marks=pytest.mark.slow)], indirect=True)
def test_none_unsets_every_default_variable(anywhere):
    defaults = anywhere.log(anywhere.run("run: compgen -e").cell).split()
    assert set(defaults) - {"PWD", "SHLVL", "_"} == {"HOME", "LANG", "PATH", "PYTHONFAULTHANDLER", "TMPDIR"}
    axes = {name: {"env": name, "values": ["none"]} for name in ("HOME", "LANG", "PYTHONFAULTHANDLER", "TMPDIR")}
    left = anywhere.log(anywhere.run(f"run: compgen -e\naxes: {axes}").cell).split()
    assert set(left) - {"PWD", "SHLVL", "_"} == {"PATH"}


def test_a_container_without_a_network_is_the_same_for_every_user(docker_user):
    done = docker_user.run("""
        run: cat /etc/hosts /etc/resolv.conf /proc/net/if_inet6; uname -n
        axes: {user: {machine: user, values: [none, 4321]}}
    """)
    [log] = {docker_user.log(cell) for cell in done.cells.values()}
    assert "nameserver" in log


def test_a_repro_can_use_its_host_name_and_lead_a_process_group(anywhere):
    done = anywhere.run("""
        python: 3.11
        run: |
          python -c 'import socket; socket.socket().bind((socket.gethostbyname(socket.gethostname()), 0))'
          python -c 'import os; os.setpgrp()'
    """)
    assert done.cell["outcome"] == "pass", anywhere.log(done.cell)


@pytest.mark.slow
def test_a_failure_at_the_process_limit_says_so(docker_user, docker_client):
    if not docker_client.info().get("PidsLimit"):
        pytest.skip("this engine cannot cap processes")
    start = "[threading.Thread(target=time.sleep, args=[60], daemon=True).start() for _ in range(2100)]"
    cell = docker_user.run(f"python: 3.11\nrepeat: 1\nrun: python -c 'import threading, time; {start}'").cell
    assert "limit of 2048 processes" in cell["caveats"][0]


def test_a_socket_path_that_is_too_long_points_to_tmpdir(user):
    bind = 'socket.socket(socket.AF_UNIX).bind(os.environ["TMPDIR"] + "/" + "s" * 90)'
    cell = user.run(f"python: 3.11\nrepeat: 1\nrun: python -c 'import os, socket; {bind}'").cell
    assert "TMPDIR" in cell["caveats"][0]
