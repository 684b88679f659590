from unittest.mock import Mock

import pytest

from envdoctor.engines.docker import bases


@pytest.mark.parametrize(("labels", "current"), [(None, False), ({"envdoctor.base": "2"}, True)])
def test_a_base_that_an_earlier_release_made_is_not_used(labels, current):
    client = Mock(image=lambda name: {"Config": {"Labels": labels}})
    assert bases.is_current(client, "debian-bookworm-amd64") is current
