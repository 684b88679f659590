"""Build pairs of images, and diagnose them through the installed command."""

from contextlib import closing
from uuid import uuid4

from envdoctor.engines.choose import connect_to_docker
from envdoctor.engines.docker.image_runner import ImageRunner
from envdoctor.settings import Settings


class Images:
    """Builds images in a user's folder, and removes them when it is closed."""

    def __init__(self, client, user):
        self._client = client
        self._user = user
        self._built = []

    def build(self, instructions, base="debian:bookworm-slim"):
        """Build on a Debian image or on one that was built before, and return the side."""
        if not base.startswith("image:"):
            with closing(ImageRunner(Settings.from_environment())) as runner:
                base = runner.open_image(base).base.id
        # The label keeps the images of tests that run at the same time apart.
        dockerfile = f"FROM {base.removeprefix('image:')}\nLABEL test={self._user.folder}\n{instructions}\n"
        self._user.write("Dockerfile", dockerfile)
        tag = f"localhost/diagnose-test:{uuid4().hex}"
        network = connect_to_docker().build_network
        self._client.images.build(path=str(self._user.folder), tag=tag, network_mode=network, forcerm=True)
        self._built.append(tag)
        return f"image:{tag}"

    def diagnose(self, good, bad, *command, **env):
        """Return the JSON answer, after checking that every cause is proved in both directions."""
        done = self._user("diagnose", "--good", good, "--bad", bad, "--json", "--", *command, **env)
        assert done.code == 0, done.err + done.out
        assert all(cause["breaks_good"] and cause["fixes_bad"] for cause in done.json["causes"])
        return done.json

    def close(self):
        for tag in reversed(self._built):
            self._client.images.remove(tag)


def list_changes(answer):
    """Return the kind and name of each change, by cause."""
    return sorted([(change["kind"], change["name"]) for change in cause["changes"]] for cause in answer["causes"])
