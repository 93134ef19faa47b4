import pytest

from tests.gateway.conftest import connect, gateway_cache, pool, serve  # noqa: F401
from tests.recordings.shop import Shop


@pytest.fixture
def provider(monkeypatch, tmp_path):
    """Every SDK's variable points at it."""
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    with Shop() as running:
        for name in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST", "AZURE_OPENAI_ENDPOINT"):
            monkeypatch.setenv(name, running.url)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{running.url}/v1")
        monkeypatch.delenv("OPENAI_API_BASE", raising=False)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("no_proxy", "*")
        yield running


@pytest.fixture
def way():
    return "wrapped"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "recordings"


@pytest.fixture
def recording(connect, folder):  # noqa: F811
    return lambda mode, **settings: connect(mode=mode, recordings=folder, **{"mask": ["@date", "@uuid"]} | settings)
