import uuid

import pytest


@pytest.fixture
def user_of(anywhere, index):
    anywhere.env = {"PIP_INDEX_URL": index.url, "UV_HTTP_RETRIES": "0"}
    return anywhere


@pytest.fixture
def lamp():
    """A name of its own, so that no cache knows it."""
    return f"lamp{uuid.uuid4().hex[:8]}"
