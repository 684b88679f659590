"""The rules for URLs, variables and commands."""

import subprocess

import pytest

from envdoctor.privacy.redaction import clean_urls, redact
from envdoctor.privacy.variables import find_secrets, may_show, refer_to_variables, register_variables, reveal_variable

TOKEN = "ghp" + "_16C7e42F292c6912E7710c838347Ae178B4a"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("git+https://me:pw@example.org/a.git@abc#subdirectory=x", "git+https://example.org/a.git@abc#subdirectory=x"),
        ("https://example.org/a.whl?t=abc&raw=true#sha256=00", "https://example.org/a.whl?t=****&raw=true#sha256=00"),
        ("https://example.org/a.whl?abc", "https://example.org/a.whl?****"),
        (f"https://example.org/{TOKEN}/a-1.whl", "https://example.org/****/a-1.whl"),
        (f"(https://example.org/hooks/{TOKEN})", "(https://example.org/hooks/****)"),
        ("http://localhost:80/?name=me&token=abc", "http://localhost:80/?name=me&token=****"),
    ],
)
def test_a_url_loses_what_is_not_known_to_be_harmless(url, shown):
    assert clean_urls(url) == clean_urls(shown) == shown


@pytest.mark.parametrize(
    "url",
    [
        f"git+ssh://git@example.org/a.git@{'a1' * 20}",
        f"https://files.pythonhosted.org/packages/ab/cd/{'a1' * 30}/a-1-cp312-cp312-manylinux2014_x86_64.whl",
        "https://example.org/guide/?page=2#getting-started",
        "https://example.org/${TOKEN}/simple?key=$KEY",
    ],
)
def test_an_ordinary_url_stays(url):
    assert clean_urls(url) == url


@pytest.mark.parametrize(
    ("name", "value", "always", "if_needed"),
    [
        ("OMP_NUM_THREADS", "4", True, True),
        ("CFLAGS", "-O2 -march=native", True, True),
        ("USE_TOKEN", "false", True, True),
        ("STRIPE", "rk_live_abc", False, True),
        ("GIT_AUTHOR_NAME", "me", False, True),
        ("CFLAGS", "-DAPI_KEY=abc", False, False),
        ("PYTHON_TOKEN", "abc", False, False),
        ("PIN", "123", False, False),
        ("GH", TOKEN, False, False),
        ("PYTHONANYWHERE_API", TOKEN[4:], False, False),
        ("SLACK_PATH", f"/services/T1/{TOKEN[4:]}", False, False),
        ("MYSQL_FLAGS", "-uroot -phunter", False, False),
        ("CURL_FLAGS", "-u bob:hunter", False, False),
        ("PYTEST_ADDOPTS", "--db-pass hunter", False, False),
        ("PYTEST_ADDOPTS", "-pno:cacheprovider", True, True),
        ("MAX_TOKENS", "4096", False, True),
        ("SESSION_ENGINE", "django.contrib.sessions.backends.db", False, True),
        ("MODEL", "llama3:latest", False, True),
    ],
)
def test_which_values_may_be_shown(name, value, always, if_needed):
    assert (may_show(name, value), may_show(name, value, needed=True)) == (always, if_needed)


def test_a_log_loses_values_but_not_ordinary_words_or_the_names_of_packages():
    variables = {"EDITOR": "vim", "PGPASSWORD": "abc", "REDIS_PASSWORD": "redis", "STRIPE": "rk_live", "B": "gtk3agg"}
    register_variables(variables | {"ROOT": "/usr"}, shown="redis 5.0")
    reveal_variable("B", "gtk3agg")
    reveal_variable("PGPASSWORD", "abc")
    log = "vim EDITOR=vim PGPASSWORD=abc 'REDIS_PASSWORD': 'redis' rk_live. redis<5 B=gtk3agg /usr/lib"
    assert redact(log) == "vim EDITOR=**** PGPASSWORD=**** 'REDIS_PASSWORD': '****' ****. redis<5 B=gtk3agg /usr/lib"


@pytest.mark.parametrize(
    ("command", "secret"),
    [
        ("echo --password abc", "abc"),
        ("echo --db-password='a b;c'", "a b;c"),
        ("echo --password 'it'\"'\"'s'", "it's"),
        ("API_KEY=k3y printenv API_KEY", "k3y"),
        ('echo -H "Authorization: Bearer abc.def"', "abc.def"),
        ("sh -c 'echo --token abc; echo done'", "abc"),
        ("""echo 'connect(password="abc")'""", "abc"),
        (f"echo {TOKEN}", TOKEN),
        ("DB_PASS=abc printenv DB_PASS", "abc"),
        ("OPENAI_KEY=abc printenv OPENAI_KEY", "abc"),
        ("echo -u admin:abc", "abc"),
        ("echo mysql -pabc", "-pabc"),
        ("echo --auth bob:abc", "bob:abc"),
        ("echo --dsn 'host=db password=abc'", "abc"),
        ("echo -H 'Cookie: session=abc'", "session=abc"),
        ("echo 'https://example.org/?limit=1000&t=abc'", "abc"),
    ],
)
def test_a_command_does_the_same_with_its_secret_in_a_variable(command, secret):
    secrets = find_secrets(command)
    hidden = refer_to_variables(command, secrets)
    assert (list(secrets.values()), secret in hidden) == ([secret], False)
    outputs = [subprocess.check_output(["bash", "-c", text], env=secrets) for text in (command, hidden)]
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize(
    "command",
    [
        "sort --key name",
        "run --token $T --no-token x.py",
        "python -c 'f(token=t, key=len)'",
        f"git show {'a1' * 20}",
        "run --pad-token eos --bypass x MODE=new",
        "python -u a.py::b",
        "run --user 1000:1000",
    ],
)
def test_an_ordinary_command_has_no_secret(command):
    assert find_secrets(command) == {}


def test_a_log_loses_the_parts_of_a_secret_and_its_escaped_form():
    register_variables({"DATABASE_URL": "postgres://u:first1@db/x", "C": "Server=db;Pwd=second2", "DB_PASS": "thi\\rd"})
    assert redact("first1 second2 " + repr("thi\\rd")) == "**** **** '****'"


def test_a_word_that_only_the_shell_has_stays_in_a_log():
    register_variables({"SECRET_KEY": "test", "APP_ENV": "production", "OTHER_KEY": "s3cret"}, is_given=False)
    assert redact("tests/test_app.py production s3cret") == "tests/test_app.py production ****"
