"""A real image registry on loopback, and the images that tests put in it."""

import hashlib
import json
import shutil
import socket
import subprocess
from contextlib import suppress

import pytest
import requests

from tests.support.command import wait_until
from tests.support.index import tar_of

USER, PASSWORD = "reader", "s3cret-word"
_BCRYPT = "$2b$04$abcdefghijklmnopqrstuuzQDw2v3CQSMowG.sq3X.nH1lfmlmQMW"
_TYPE = "application/vnd.oci.image"


class Registry:
    """Registries with the same folder serve the same images. Push to one that has no login and no TLS."""

    def __init__(self, folder, *, login=False, tls=False):
        program = shutil.which("docker-registry") or pytest.skip("docker-registry is not installed")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        config = {
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": str(folder / "images")}},
            "http": {"addr": self.address},
        }
        if login:
            (folder / "htpasswd").write_text(f"{USER}:{_BCRYPT}\n")
            config["auth"] = {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}}
        if tls:
            config["http"]["tls"] = _create_certificate(folder)
        path = folder / f"{self.port}.yml"
        path.write_text(json.dumps(config))
        self.process = subprocess.Popen([program, "serve", path], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self._session = requests.Session()
        self._session.trust_env = False
        wait_until(self._is_listening)

    def push_blob(self, repository, content, kind="layer.v1.tar"):
        """Upload a layer or a configuration, and return its descriptor."""
        descriptor = _describe(content, kind)
        upload = self._session.post(f"http://{self.address}/v2/{repository}/blobs/uploads/").headers["Location"]
        self._session.put(upload, params={"digest": descriptor["digest"]}, data=content).raise_for_status()
        return descriptor

    def push_image(self, name, word, architecture, layers=()):
        """Upload an image whose file /word holds `word`, on top of `layers`. Return its descriptor."""
        repository = name.partition(":")[0]
        layers = [*layers, self.push_blob(repository, tar_of({"word": word}, "w"))]
        platform = {"os": "linux", "architecture": architecture}
        config = platform | {
            "config": {"Env": [f"WORD={word}"]},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
            "history": [{"created_by": "tests"} for _ in layers],
        }
        manifest = {
            "config": self.push_blob(repository, json.dumps(config).encode(), "config.v1+json"),
            "layers": layers,
        }
        return self._push_manifest(name, "manifest.v1+json", manifest) | {"platform": platform}

    def push_index(self, name, images):
        """Give one name to the images of several platforms."""
        return self._push_manifest(name, "index.v1+json", {"manifests": images})

    def close(self):
        self._session.close()
        self.process.kill()
        self.process.wait()

    def _push_manifest(self, name, kind, fields):
        content = json.dumps({"schemaVersion": 2, "mediaType": f"{_TYPE}.{kind}", **fields}).encode()
        url = f"http://{self.address}/v2/{name.replace(':', '/manifests/')}"
        self._session.put(url, data=content, headers={"Content-Type": f"{_TYPE}.{kind}"}).raise_for_status()
        return _describe(content, kind)

    def _is_listening(self):
        assert self.process.poll() is None, "the registry did not start"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


def _describe(content, kind):
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    return {"mediaType": f"{_TYPE}.{kind}", "digest": digest, "size": len(content)}


def _create_certificate(folder):
    files = {"certificate": str(folder / "certificate.pem"), "key": str(folder / "key.pem")}
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=tests"]
    options = ["-addext", "subjectAltName=IP:0.0.0.0", "-out", files["certificate"], "-keyout", files["key"]]
    subprocess.run([*request, *options], check=True, capture_output=True)
    return files
