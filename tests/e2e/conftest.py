import uuid

import pytest


@pytest.fixture
def index_user(anywhere, index):
    anywhere.env = {"PIP_INDEX_URL": index.url, "UV_HTTP_RETRIES": "0"}
    return anywhere


@pytest.fixture
def pkg():
    """A unique package name, which no cache has seen."""
    return f"lamp{uuid.uuid4().hex[:8]}"
