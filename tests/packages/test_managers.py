import logging

import pytest

from envdoctor.errors import Unavailable
from envdoctor.packages.apt.settings import parse_dpkg_query
from envdoctor.packages.ecosystem import ECOSYSTEMS, ReleaseSources
from envdoctor.packages.pip.settings import Indexes
from envdoctor.packages.programs import log_command, log_operation
from envdoctor.results.model import Lock
from envdoctor.util.package_syntax import PACKAGE_SYNTAX
from envdoctor.util.versions import sort_values


def test_every_kind_has_a_manager_and_a_field_in_the_lock():
    assert {kind: ecosystem.syntax for kind, ecosystem in ECOSYSTEMS.items()} == PACKAGE_SYNTAX
    assert set(PACKAGE_SYNTAX) <= set(Lock.__struct_fields__)


@pytest.mark.parametrize(
    ("kind", "name", "pin"),
    [("pip", "my-lib", "My_Lib==1.0"), ("conda", "My_Lib", "My_Lib=1.0"), ("apt", "My_Lib", "My_Lib=1.0")],
)
def test_names_and_pins(kind, name, pin):
    syntax = PACKAGE_SYNTAX[kind]
    assert syntax.canonical_name("My_Lib") == name
    assert syntax.write_pin("My_Lib", "1.0") == pin
    assert syntax.write_pin("lib", "<2") == "lib<2"


def test_apt_versions_sort_as_debian_sorts_them():
    assert sort_values(["1:0.9", "1.0", "1.0~rc1"], PACKAGE_SYNTAX["apt"].order) == ["1.0~rc1", "1.0", "1:0.9"]


def test_pip_lists_the_releases_in_a_folder(tmp_path):
    for name in ("my_lib-1.0-py3-none-any.whl", "my_lib-2.0.tar.gz", "other-3.0.tar.gz"):
        (tmp_path / name).touch()
    sources = ReleaseSources(Indexes(default=None, find_links=(tmp_path.as_uri(),)), conda=None)
    assert ECOSYSTEMS["pip"].list_releases("My.Lib", sources) == {"1.0": False, "2.0": False}
    with pytest.raises(Unavailable, match="apt packages cannot be listed"):
        ECOSYSTEMS["apt"].list_releases("bash", sources)


def test_dpkg_output_gives_only_installed_packages():
    output = "apt ii bash 5.2-2\napt hi held 1:2\napt ri unwanted 3\napt rc removed 4\napt iU unpacked 5\npip x 1\n"
    assert parse_dpkg_query(output) == {"bash": "5.2-2", "held": "1:2", "unwanted": "3"}


def test_the_debug_log_has_no_credentials(caplog):
    with caplog.at_level(logging.DEBUG, "envdoctor"):
        log_command(["git", "ls-remote", "https://me:hunter22@example.org/a b"])
        log_operation("Requesting: https://me:hunter22@example.org/simple/")
    assert caplog.messages == [
        "Running: git ls-remote 'https://example.org/a b'",
        "Requesting: https://example.org/simple/",
    ]
