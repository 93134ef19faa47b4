"""What groups have earned, as every front end shows it, and the correction of a whole group."""

import pytest
from mcp import Client

from askonce.mcp.server import build_server
from tests.dashboard.support import (
    API,
    CANCEL,
    CANCELLING,
    FAR,
    MENDED,
    OLD,
    ask,
    listed_groups,
    sizes,
    with_groups,
)
from tests.gateway.support import PATHS, body_of, until
from tests.mcp_server.support import call
from tests.support import fake_verifier

UNAUDITED = {"default": {"audit_rate": 0}}


def said(proxy, question, **headers):
    reply = proxy.http.post(PATHS["chat"], json=body_of("chat", question), headers=headers)
    return reply.json()["choices"][0]["message"]["content"]


def test_stats_say_what_is_earned_nearly_so_and_ruled_out(serve, provider, with_models, cli, cli_json):
    proxy = with_groups(serve, provider, profiles=UNAUDITED)
    settled, growing = listed_groups(proxy)
    assert (settled["state"], growing["state"]) == ("settled", "growing")
    assert settled["answer"].startswith(CANCEL) and growing["answer"].startswith(OLD)
    assert listed_groups(proxy, namespace="other") == []
    assert ask(proxy, FAR)
    for name, value in (("profile", "strict"), ("threshold", "0.99")):
        said(proxy, FAR, **{f"x-askonce-{name}": value, "cache-control": "no-store"})
    assert "askonce_earned_hits_total 1.0" in proxy.http.get("/metrics").text
    until(lambda: cli_json("stats")["misses"] == 9)
    earned = cli_json("stats")["earned"]
    assert earned == earned | {"hits": 1, "settledGroups": 1, "growingGroups": 1, "doubtedGroups": 0, "needed": 3}
    ruled_out = {"the profile strict rules it out": 1, "a given threshold rules it out": 1}
    assert ruled_out.items() <= earned["unearned"].items()
    text = " ".join(cli("stats").stdout.split())
    assert "Settled groups 1 (3 or more answers agree) Growing groups 1" in text and "strict rules it out 1" in text

    id = settled["entries"][0]["id"]
    related = cli_json("related", id, "--relation", "agrees")["related"]
    assert [each["relation"] for each in related] == ["agrees"] * 4
    assert cli("related", id).stdout.count("agrees") == 4


def test_a_scope_that_audits_stopped_is_shown(serve, provider, with_models, cli):
    proxy = with_groups(serve, provider, profiles={"default": {"audit_rate": 1}})
    provider.answer = lambda question: f"{question} has no answer here."
    for count, question in enumerate((FAR, "How would I go about ending my subscription?"), 1):
        id = listed_groups(proxy)[0]["id"]
        assert not ask(proxy, question)
        until(lambda count=count: proxy.cache.stats().audits.wrong == count)
        until(lambda: proxy.cache.stats().earned.doubted_groups == 1)
        # An audit that is still in doubt is not counted against the scope.
        until(lambda question=question: proxy.cache.invalidate(containing=f'"{question} has no"'))
        proxy.cache.internal.engine.store.set_strikes(id, 0)
    until(lambda: proxy.cache.stats().earned.stopped_scopes == 1)
    assert {group["state"] for group in listed_groups(proxy)} == {"stopped"}
    text = " ".join(cli("stats").stdout.split())
    assert "Stopped scopes 1" in text and "allow for the judge's own errors" in text


@pytest.mark.both_stores
def test_one_correction_mends_the_group_as_it_was_last_shown(serve, provider):
    proxy = with_groups(serve, provider, profiles=UNAUDITED)
    id = listed_groups(proxy)[0]["id"]

    def preview():
        return proxy.http.get(f"{API}/group", params={"id": id}).json()

    def correct(seen, response=MENDED):
        return proxy.http.post(f"{API}/correct-group", json={"id": id, "response": response, "seen": seen})

    shown = preview()
    assert [correct(shown["seen"], bad).status_code for bad in (" ", None)] == [400, 400]
    gone = shown["members"][-1]["id"]
    proxy.cache.invalidate(gone)
    assert [correct(seen).status_code for seen in (shown["seen"], None)] == [409, 409]
    assert not proxy.cache.entries(containing=MENDED)

    shown = preview()
    done = correct(shown["seen"]).json()
    assert done == {
        "corrected": [each["id"] for each in shown["members"]],
        "deleted": [],
        "skipped": 0,
        "weakness": None,
    }
    until(lambda: sizes(proxy) == [len(CANCELLING) - 1, 2])
    assert [group["answer"][:20] for group in listed_groups(proxy)] == [MENDED[:20], OLD[:20]]
    calls, members = len(provider.requests), proxy.cache.entries(containing=MENDED)
    assert {said(proxy, question) for question in (FAR, *(each.entry.question for each in members))} == {MENDED}
    assert len(provider.requests) == calls


def test_the_preview_lists_what_is_derived_and_a_short_correction_is_no_evidence(serve, provider):
    proxy = serve(models=True, judge=lambda one, other: True, profiles={"default": {"threshold": 0.99}})
    id, _ = (proxy.cache.fetch("m", question, lambda: CANCEL).entry.id for question in CANCELLING[:2])
    until(lambda: sizes(proxy) == [2], 30)
    order = {"id": id, "response": "Call us.", "seen": proxy.http.get(f"{API}/group?id={id}").json()["seen"]}
    child = proxy.cache.set("m", "Draft a mail", "Dear customer", derived_from=[id]).id
    assert proxy.http.post(f"{API}/correct-group", json=order).status_code == 409
    shown = proxy.http.get(f"{API}/group?id={id}").json()
    done = proxy.http.post(f"{API}/correct-group", json=order | {"seen": shown["seen"]}).json()
    assert [each["id"] for each in shown["derived"]] == done["deleted"] == [child]
    assert "too short" in done["weakness"]


async def test_an_agent_sees_the_entries_that_agree(open_cache):
    cache = fake_verifier(open_cache(judge=lambda one, other: True), 0)
    one, other = (cache.fetch("m", question, lambda: CANCEL).entry.id for question in CANCELLING[:2])
    until(lambda: cache.stats().earned.growing_groups, 30)
    async with Client(build_server(cache)) as client:
        (link,) = (await call(client, "cache_related", id=one, relation="agrees"))["related"]
        assert (link["id"], link["relation"]) == (other, "agrees")
        assert (await call(client, "cache_stats"))["earned"]["growingGroups"] == 1
