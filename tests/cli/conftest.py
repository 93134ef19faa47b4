import json

import pytest
from click.testing import CliRunner

from askonce.cli import main


@pytest.fixture
def cli(store, monkeypatch):
    """Runs `askonce cache ...` in process, at 80 columns and without models, and checks its exit status."""
    monkeypatch.setenv("ASKONCE_STORE", str(store))
    monkeypatch.setenv("ASKONCE_EMBEDDER", "off")
    monkeypatch.setenv("COLUMNS", "80")

    def run(*arguments, input=None, status=0):
        result = CliRunner().invoke(main, ["cache", *map(str, arguments)], input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def cli_json(cli):
    return lambda *arguments, status=0: json.loads(cli(*arguments, "--json", status=status).stdout)


@pytest.fixture
def put(cli):
    """Stores an entry and returns its id."""
    return lambda *arguments: cli("set", *arguments).stdout.strip()


@pytest.fixture
def with_models(cli, monkeypatch):
    monkeypatch.delenv("ASKONCE_EMBEDDER")
