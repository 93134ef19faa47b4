import pytest

from askonce import Cache
from demo.provider import Provider
from tests.gateway.support import Proxy
from tests.matching.support import Library, ThroughProxy
from tests.released.support import isolated
from tests.support import Clock


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """A proxy with no settings that bear on matching, and its provider. It is always 15 January 2027, 08:07 UTC."""
    with Provider() as provider:
        with isolated(tmp_path_factory.mktemp("deployment")) as folder:
            upstreams = {"openai_upstream": f"{provider.url}/v1", "anthropic_upstream": provider.url}
            cache = Cache(folder / "store", Clock(1_800_000_420.0), operator=True, match_timeout=60, **upstreams)
        proxy = Proxy(cache)
        yield proxy, provider
        proxy.close()


@pytest.fixture(params=["proxy", "library"])
def front(request, deployment):
    proxy, provider = deployment
    return ThroughProxy(proxy, provider) if request.param == "proxy" else Library(proxy.cache)
