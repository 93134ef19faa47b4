import socket

from tests.gateway.support import body_of
from tests.operations.support import CHAT, OPERATOR, TOKENS

SEARCH = "/dashboard/api/search"
SIGNS = {
    "Forwarded": "for=127.0.0.1",
    "X-Forwarded-For": "127.0.0.1",
    "X-Forwarded-Proto": "https",
    "X-Real-IP": "127.0.0.1",
    "CF-Connecting-IP": "127.0.0.1",
    "X-Azure-ClientIP": "127.0.0.1",
    "X-Envoy-External-Address": "127.0.0.1",
    "X-Original-URI": "/",
    "Via": "1.1 Caddy",
}


def test_without_a_token_only_the_probes_answer_through_a_proxy(serve, provider):
    http = serve().http
    for name, value in SIGNS.items():
        for path in (SEARCH, "/", "/metrics", "/mcp", "/askonce/invalidate", CHAT):
            reply = http.post(path, json={}, headers={name: value})
            assert (reply.status_code, "ASKONCE_TOKEN" in reply.text) == (403, True), (name, path)
        assert http.get("/healthz", headers={name: value}).status_code == 200
    assert provider.requests == []
    own = {"accept-encoding": "gzip", "x-zip": "1", "X-Original-Model": "m", "X-User-IP": "127.0.0.1"}
    assert http.post(SEARCH, json={}, headers=own).status_code == 200


def test_with_a_token_a_proxy_is_welcome(serve):
    http = serve(**TOKENS).http
    assert http.post(SEARCH, json={}, headers=SIGNS).status_code == 401
    assert http.post(SEARCH, json={}, headers=SIGNS | OPERATOR).status_code == 200
    assert http.post(CHAT, json=body_of(), headers=SIGNS | OPERATOR).status_code == 200


def test_nginx_without_headers_is_known_by_its_http_version(serve):
    address = serve().http.base_url

    def status(path):
        with socket.create_connection((address.host, address.port), 60) as connection:
            connection.sendall(f"GET {path} HTTP/1.0\r\nHost: {address.host}:{address.port}\r\n\r\n".encode())
            with connection.makefile("rb") as reply:
                return int(reply.read().split()[1])

    assert [status(path) for path in ("/dashboard/api/overview", "/healthz", "/v1/models")] == [403, 200, 200]
