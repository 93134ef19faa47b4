import threading

import pytest

from askonce.evaluation.pairs import read_pairs
from askonce.ledger import prices
from tests.dashboard.support import API, ask, family, with_a_hit, with_shadow_traffic
from tests.gateway.support import QUESTION, REWORDED, until, user

READS = ("overview", "findings", "reviews", "pairs", "entry", "groups", "group")
POSTS = ("verdict", "search", "correct", "correct-group", "preview", "invalidate")


def judge(proxy, verdict, outcome="hit"):
    [review] = proxy.http.get(f"{API}/reviews", params={"outcome": outcome}).json()["reviews"]
    return proxy.http.post(f"{API}/verdict", json={"ids": review["ids"], "verdict": verdict, "seen": review["seen"]})


def test_only_the_shell_loads_without_the_operators_token(serve):
    operator, tenant = "operator-0123456789abcdef", "tenant-0123456789abcdef"
    http = serve(token=operator, tokens={"team": tenant}).http
    assert http.get("/dashboard/main.js").status_code == 200
    policy = http.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    for headers, status in (({}, 401), ({"x-askonce-token": tenant}, 403)):
        assert {http.get(f"{API}/{name}", headers=headers).status_code for name in READS} == {status}
        assert {http.post(f"{API}/{name}", headers=headers, json={}).status_code for name in POSTS} == {status}
    assert http.get(f"{API}/overview", headers={"x-askonce-token": operator}).status_code == 200


def test_an_action_needs_a_json_post_from_the_same_origin(serve):
    proxy = serve()
    http, url, body = proxy.http, f"{API}/invalidate", {"ids": family(proxy.cache)[:1]}
    assert http.post(url, json=body, headers={"origin": "http://127.0.0.1:1"}).status_code == 403
    assert http.post(url, data=body).status_code == 415
    assert http.get(url, params=body).status_code == 405
    for bad, status in (([], 400), ({}, 400), (body | {"cascade": "no"}, 400), ({"id": "x" * 2**20}, 413)):
        assert http.post(url, json=bad).status_code == status
    assert http.post(url, json=body).status_code == 409  # it was not previewed
    assert proxy.cache.entry(*body["ids"])


@pytest.mark.both_stores
def test_search_crosses_namespaces_and_counts_nothing(serve):
    proxy = serve()
    stranger = family(proxy.cache)[3]
    for text in ("colour", stranger):
        assert [row["id"] for row in proxy.http.post(f"{API}/search", json={"text": text}).json()["entries"]] == [
            stranger
        ]
    assert proxy.http.post(f"{API}/search", json={"text": '"* ('}).json()["entries"] == []
    stats = proxy.cache.stats(namespace="*")
    assert (stats.hits, stats.query_hits) == (0, 0)


@pytest.mark.both_stores
def test_a_cascade_that_grew_since_its_preview_is_refused(serve):
    proxy = serve()
    root, child, *_ = family(proxy.cache)
    order = {"ids": [root], "cascade": True}
    preview = proxy.http.post(f"{API}/preview", json=order).json()
    assert preview["count"] == 3
    proxy.cache.set("m", "A late one", "Yes.", derived_from=[child])
    assert proxy.http.post(f"{API}/invalidate", json=order | {"seen": preview["seen"]}).status_code == 409
    assert proxy.cache.stats().entries == 4


@pytest.mark.both_stores
def test_overview_and_findings_follow_the_traffic(serve, provider):
    proxy = serve()
    for minute in (1, 2, 2):
        system = {"role": "system", "content": f"It is 2027-01-15T08:0{minute}:00Z. " + "Be brief and kind. " * 600}
        ask(proxy, [system, user(QUESTION)], model="gpt-4o")
    overview = proxy.http.get(f"{API}/overview").json()
    assert [(bar["exact_hits"], bar["misses"]) for bar in overview["bars"]] == [(0, 0)] * 6 + [(1, 2)]
    dearest = proxy.http.get(f"{API}/findings").json()["findings"][0]
    assert "08:01" in dearest["before"] and dearest["dollarsLost"] > 0


@pytest.mark.both_stores
def test_verdicts_outlive_the_server_and_export_for_calibrate(serve, tmp_path):
    proxy = with_a_hit(serve)
    assert judge(proxy, "right").json()["pairs"] == 1
    assert ask(proxy, REWORDED)
    assert judge(proxy, "wrong").json()["pairs"] == 1
    assert judge(proxy, "maybe").status_code == 400
    proxy.close()
    (tmp_path / "pairs.jsonl").write_bytes(serve().http.get(f"{API}/pairs").content)
    assert read_pairs(tmp_path / "pairs.jsonl") == [(QUESTION, REWORDED, False)]


@pytest.mark.parametrize("erase", [lambda cache: cache.clear(), lambda cache: cache.invalidate(user="u-1")])
@pytest.mark.both_stores
def test_verdicts_are_erased_with_their_prompts(serve, erase):
    proxy = with_a_hit(serve, user="u-1")
    assert judge(proxy, "right").json()["pairs"] == 1
    erase(proxy.cache)
    assert proxy.http.get(f"{API}/pairs").content == b""


@pytest.mark.both_stores
def test_an_entry_is_shown_with_its_graph_and_deleted_as_previewed(serve):
    proxy = serve()
    root, child, grandchild, stranger = family(proxy.cache)
    shown = proxy.http.get(f"{API}/entry", params={"id": child}).json()
    linked = {kind: [each["id"] for each in links["entries"]] for kind, links in shown["links"].items()}
    assert linked == {"parents": [root], "children": [grandchild], "similar": []}
    order = {"ids": [child], "cascade": True}
    seen = proxy.http.post(f"{API}/preview", json=order).json()["seen"]
    assert proxy.http.post(f"{API}/invalidate", json=order | {"seen": seen}).json() == {"deleted": [child, grandchild]}
    assert [row["id"] for row in proxy.http.post(f"{API}/search", json={}).json()["entries"]] == [stranger, root]


@pytest.mark.both_stores
def test_shadow_mode_shows_in_the_overview_and_the_reviews(serve, provider):
    http = with_shadow_traffic(serve, provider).http
    shadow = http.get(f"{API}/overview").json()["stats"]["shadow"]
    assert (shadow["requests"], shadow["exact"]["wrong"], shadow["semantic"]["wrong"]) == (3, 0, 1)
    [review] = http.get(f"{API}/reviews", params={"outcome": "disagreed"}).json()["reviews"]
    assert review["model"] == "gpt-4o" and any(differs for _, differs in review["freshAnswer"])


def test_readiness_waits_for_the_prices(serve, monkeypatch):
    loaded = threading.Event()
    monkeypatch.setattr(prices, "load", lambda: loaded.wait(30))
    http = serve().http
    assert "prices" in http.get("/readyz").json()["waitingFor"]
    loaded.set()
    until(lambda: "prices" not in http.get("/readyz").json()["waitingFor"])
