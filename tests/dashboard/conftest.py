import operator
import os
import shutil

import pytest

from askonce import Cache
from demo.provider import Provider
from tests.cli.conftest import cli, cli_json, put, with_models
from tests.dashboard.support import Site
from tests.gateway.conftest import gateway_cache, provider, serve
from tests.gateway.support import Proxy, until
from tests.support import Clock

__all__ = ["cli", "cli_json", "gateway_cache", "provider", "put", "serve", "with_models"]

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


# Not for the session: while Playwright runs, its event loop keeps async tests from starting theirs.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium: run .ci/install-chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=_QUIET) as launched:
        yield launched


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    folder, clock = tmp_path_factory.mktemp("dashboard"), Clock()
    # Low enough that a question with another number is near, and so is refused.
    profiles = {"audited": {"audit_rate": 1, "max_error": 0.001}, "chat": {"threshold": 0.8}}
    with Provider() as provider:
        settings = {"openai_upstream": f"{provider.url}/v1", "anthropic_upstream": provider.url, "project": folder}
        settings |= {"stale_if_error": 3600, "judge": operator.eq, "profiles": profiles, "default_profile": "chat"}
        proxy = Proxy(Cache(folder / "store", clock, operator=True, **settings))
        until(lambda: proxy.http.get("/readyz").status_code == 200, 120)
        yield proxy, provider, clock
        proxy.close()


@pytest.fixture
def site(shared_server, page, request):
    """The one server with models, in a namespace of the test's own."""
    return Site(*shared_server, page, request.node.name.removeprefix("test_")[:30])


@pytest.fixture
def page(browser):
    """A page on which no script may fail, and nothing may run into the content security policy."""
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    faults = []
    with browser.new_context() as context:
        opened = context.new_page()
        opened.on("pageerror", lambda error: faults.append(str(error)))
        opened.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        yield opened
    assert faults == []
