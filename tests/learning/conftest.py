from tests.cli.conftest import cli, cli_json, with_models
from tests.gateway.conftest import connect, gate, gateway_cache, pool, provider, serve, way

__all__ = ["cli", "cli_json", "connect", "gate", "gateway_cache", "pool", "provider", "serve", "way", "with_models"]
