import ssl

import certifi
import pytest
import trustme

from envdoctor.errors import EnvdoctorError, Unavailable
from envdoctor.packages.conda.channel import Channel
from envdoctor.packages.network_settings import find_ca_bundle, proxy_variables
from envdoctor.packages.pip.settings import read_indexes
from envdoctor.privacy.redaction import redact
from tests.support.company import without_network_settings

COMPANY, OTHER = (trustme.CA().cert_pem.bytes().decode() for _ in range(2))


@pytest.fixture(autouse=True)
def no_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("ENVDOCTOR_CACHE", str(tmp_path / "cache"))
    for name, value in without_network_settings(tmp_path).items():
        monkeypatch.setenv(name, str(value)) if value else monkeypatch.delenv(name)


def read_authorities(bundle):
    return set(ssl.create_default_context(cafile=bundle).get_ca_certs(binary_form=True))


def trusts(certificate):
    return ssl.PEM_cert_to_DER_cert(certificate) in read_authorities(find_ca_bundle())


def test_two_settings_add_to_each_other_and_to_the_public_authorities(monkeypatch, tmp_path):
    assert not trusts(COMPANY)
    for name, certificate in {"SSL_CERT_FILE": COMPANY, "PIP_CERT": OTHER}.items():
        (tmp_path / name).write_text(certificate)
        monkeypatch.setenv(name, str(tmp_path / name))
    assert (trusts(COMPANY), trusts(OTHER)) == (True, True)
    assert read_authorities(certifi.where()) < read_authorities(find_ca_bundle())


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(ssl.PEM_cert_to_DER_cert(COMPANY), id="DER"),
        pytest.param(COMPANY.replace("\n", "\r\n").encode("utf-16"), id="saved by PowerShell"),
        pytest.param(f"Société\n{COMPANY}".encode("cp1252"), id="with a comment"),
        pytest.param((OTHER[:200] + OTHER[260:] + COMPANY).encode(), id="beside a damaged one"),
        pytest.param(trustme.CA().private_key_pem.bytes() + COMPANY.encode(), id="beside a key"),
    ],
)
def test_files_as_people_save_them(monkeypatch, tmp_path, content):
    (tmp_path / "company.cer").write_bytes(content)
    monkeypatch.setenv("SSL_CERT_FILE", "~/company.cer")
    assert trusts(COMPANY)
    assert "PRIVATE" not in find_ca_bundle().read_text()


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "cannot be read"), (b"", "no certificate"), (b"<html>", "no certificate"), (b"0\x82x", "no certificate")],
)
def test_a_useless_file_is_named_and_ignored(monkeypatch, tmp_path, caplog, content, words):
    if content is not None:
        (tmp_path / "a.pem").write_bytes(content)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "a.pem"))
    assert read_authorities(find_ca_bundle())
    assert all(text in caplog.text for text in ("REQUESTS_CA_BUNDLE", "a.pem", words))


def test_a_cache_that_cannot_be_written_and_a_damaged_condarc(tmp_path):
    (tmp_path / "cache").touch()
    (tmp_path / ".condarc").write_text("[")
    assert read_authorities(find_ca_bundle())
    assert proxy_variables() == {}


def test_a_proxy_as_people_type_it(monkeypatch, tmp_path):
    (tmp_path / ".condarc").write_text("proxy_servers: {https: 'http://conda.invalid:1'}")
    assert proxy_variables()["HTTPS_PROXY"] == "http://conda.invalid:1"
    monkeypatch.setenv("PIP_PROXY", "ann:p#ss/w@rd@gate.invalid:8080")
    assert proxy_variables()["https_proxy"] == "http://ann:p%23ss%2Fw%40rd@gate.invalid:8080"
    assert redact("p#ss/w@rd at gate.invalid") == "**** at <proxy>"
    monkeypatch.setenv("HTTP_PROXY", "http://upper.invalid:1")
    assert proxy_variables() == dict.fromkeys(("http_proxy", "HTTP_PROXY"), "http://upper.invalid:1")


@pytest.mark.parametrize("address", ["http://[bad", "http://host:port", "http://", "http://host/simple # ours"])
def test_an_address_that_is_not_a_url(monkeypatch, tmp_path, address):
    for name in ("https_proxy", "PIP_INDEX_URL", "CONDA_CHANNEL_ALIAS"):
        monkeypatch.setenv(name, address)
    for read in (proxy_variables, read_indexes, lambda: Channel(tmp_path).url):
        with pytest.raises(Unavailable, match="is not a URL"):
            read()


def test_a_conda_setting_of_the_wrong_kind(tmp_path):
    (tmp_path / ".condarc").write_text("custom_channels: [conda-forge]")
    with pytest.raises(EnvdoctorError, match=r"\.condarc has a setting of the wrong kind.*custom_channels"):
        _ = Channel(tmp_path).url


@pytest.mark.parametrize(
    "text",
    [
        'index = "https://me:hunter22@a.test"',
        "pip = 3",
        '[pip]\nextra-index-url = "https://a.test"',
        "[[index]]\nurl = 1",
    ],
)
def test_a_uv_setting_of_the_wrong_type_is_named_and_not_quoted(monkeypatch, tmp_path, text):
    (tmp_path / "uv.toml").write_text(text)
    monkeypatch.delenv("UV_NO_CONFIG", raising=False)
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    with pytest.raises(EnvdoctorError, match=r"Cannot read .*uv.toml: Expected .* at `\$\.(index|pip)") as error:
        read_indexes()
    assert "hunter22" not in str(error.value)
