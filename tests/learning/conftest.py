import pytest

from tests.cli.conftest import cli, cli_json, with_models
from tests.gateway.conftest import connect, gate, gateway_cache, pool, provider, serve, way
from tests.learning.support import Desk

__all__ = ["cli", "cli_json", "connect", "gate", "gateway_cache", "pool", "provider", "serve", "way", "with_models"]


@pytest.fixture
def open_desk(serve, provider):
    """Its store must be consistent when the test ends."""
    opened = []

    def open_one(**settings):
        opened.append(Desk(serve, provider, **settings))
        return opened[-1]

    yield open_one
    for each in opened:
        report = each.cache.check()
        assert (report.problems, report.repairs) == ([], [])


@pytest.fixture
def desk(open_desk):
    return open_desk()
