import os

import pytest


@pytest.fixture(scope="session")
def llama():
    """The address of a running llama-server."""
    if address := os.environ.get("TEST_LLAMA_URL"):
        return address.rstrip("/")
    why = "TEST_LLAMA_URL is not set; run `.ci/install-llama && .ci/with-llama make test` for a real model server"
    return pytest.fail(why, pytrace=False) if os.environ.get("CI") == "true" else pytest.skip(why)
