import time

import pytest
from click.testing import CliRunner

from askonce.cli import main
from tests.gateway.conftest import connect, gateway_cache, provider, serve  # noqa: F401 - fixtures


@pytest.fixture
def way():
    return "wrapped"


@pytest.fixture
def clock(clock):
    """The commands run on the real clock, so the injected one starts an hour behind it."""
    clock.advance(time.time() - 3600 - clock())
    return clock


@pytest.fixture
def run():
    """Runs `askonce cache ...` on a store, without models unless `env` says otherwise."""

    def run_one(store, *arguments, status=0, **env):
        words = ["cache", *map(str, arguments), "--store", str(store)]
        result = CliRunner().invoke(main, words, env={"ASKONCE_EMBEDDER": "off"} | env, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run_one
