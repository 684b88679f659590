import pytest

from envdoctor.privacy.variables import split_variables

# Made up, and joined here so that secret scanners do not report this file.
TOKENS = [
    "ghp" + "_16C7e42F292c6912E7710c838347Ae178B4a",
    "AKIA" + "IOSFODNN7EXAMPLE",
    "wJalrXUtnFEMI/K7MDENG/" + "bPxRfiCYEXAMPLEKEY",
    "xoxb" + "-2048123456789-4096123456789-abcdefghijklmnopqrstuvwx",
    "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxIn0.abc",
    "123e4567-e89b-12d3-a456-426614174000",
    "9f86d081884c7d65",
    "P@ssw0rd!",
    "admin:hunter2",
    "postgres://app:hunter2@db.example.org/app",
    "https://example.org/data?sig=abc",
    "Server=db;User Id=app;Password=hunter2",
    "--token hunter2",
    "-----BEGIN OPENSSH\nabc",
]


@pytest.mark.parametrize("token", TOKENS)
def test_a_token_is_hidden_under_any_name(token):
    assert split_variables({"SETTING": token}) == ({}, ["SETTING"])


@pytest.mark.parametrize("name", ["PGPASSWORD", "MYSQL_PWD", "api_key", "GH_PAT", "DB_PW", "SLACK_WEBHOOK"])
def test_a_plain_word_is_hidden_under_a_secret_name(name):
    assert split_variables({name: "hunter"}) == ({}, [name])


def test_a_token_in_a_name_is_left_out_with_the_name():
    assert split_variables({TOKENS[0]: "1", f"X_{TOKENS[1]}": "", "//registry/:_authToken": "a"}) == ({}, [])


def test_settings_are_shown_and_the_session_is_not():
    settings = {
        "OMP_NUM_THREADS": "4",
        "TOKENIZERS_PARALLELISM": "false",
        "LD_LIBRARY_PATH": "/usr/lib/x86_64-linux-gnu:/opt/cuda-12.1/lib64",
        "LD_PRELOAD": "libjemalloc.so.2",
        "CFLAGS": "-O2 -march=native",
        "LANG": "de_DE.UTF-8",
        "PYTHONWARNINGS": "error::DeprecationWarning",
        "PYTHONIOENCODING": "ascii:strict",
        "DJANGO_SETTINGS_MODULE": "shop.settings.production",
    }
    assert split_variables(settings | {"PWD": "/a", "SSH_AUTH_SOCK": "/b", "PATH": "/bin"}) == (settings, [])
