"""What each release stored opens whole, and answers the same requests under the same ids.

The upstream's address is in a key. It is the loopback port that the stand-in provider had when the fixtures were
written, and nothing connects to it: every request says `only-if-cached`.
"""

import gzip
import json
import shutil
import tarfile
from contextlib import closing

import psycopg
import pytest

from askonce import Cache, StoreError
from askonce.integrations.langchain import AskonceCache
from tests.gateway.support import Proxy
from tests.released import contents
from tests.released import stored_requests as shapes
from tests.released.support import HERE, KEY, http_client, outcome, post, run

FIXTURES = HERE / "fixtures"


def fixtures(*patterns):
    found = sorted(path for pattern in patterns for path in FIXTURES.glob(f"format_*/{pattern}"))
    assert found
    return pytest.mark.parametrize("fixture", found, ids=lambda path: f"{path.parent.name}/{path.name}")


def manifest_of(fixture):
    return json.loads(fixture.with_name(f"{fixture.name.partition('.')[0]}.manifest.json").read_text("utf-8"))


@pytest.fixture
def restored(fixture, request, tmp_path):
    """A copy of the fixture, as the release left it."""
    if fixture.name.endswith(".sql.gz"):
        url = request.getfixturevalue("postgres_url")
        with psycopg.connect(url) as connection:
            connection.execute(gzip.decompress(fixture.read_bytes()))
        return url
    folder = tmp_path / "restored"
    folder.mkdir()
    with tarfile.open(fixture) as archive:
        for member in archive:
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


def opened(store, manifest, **settings):
    """At the time of writing, since reviews and one entry expire."""
    return Cache(store, lambda: manifest["written_at"], **manifest["settings"], **settings)


def ask(http, route, body, headers, key=KEY):
    return post(http, route, body, headers | {"cache-control": "only-if-cached"}, key)


def assert_hits(http, written, outcomes=("exact",), key=KEY):
    for name, each in written.items():
        reply = ask(http, *each["request"], key=key)
        assert reply.status_code == 200, (name, reply.text)
        assert outcome(reply) in outcomes, name
        assert (reply.headers.get("x-askonce-entry"), contents.said(reply)) == (each["id"], each["said"]), name


def assert_the_proxy_answers(cache, manifest):
    with closing(Proxy(cache)) as proxy, http_client(base_url=proxy.url) as http:
        assert_hits(http, manifest["proxy"])
        assert_hits(http, manifest["variants"], ("exact", "semantic"))
        route, body, headers = manifest["proxy"]["chat, end user"]["request"]
        assert ask(http, route, body, headers, key="sk-another").status_code == 504
        assert ask(http, route, body | {"user": "customer-18"}, headers).status_code == 504


def assert_the_library_answers(cache, manifest):
    for name, each in manifest["library"].items():
        found = cache.lookup(**each["asked"])
        assert found.kind == "exact", (name, found.reason)
        assert (found.entry.id, found.response) == (each["id"], each["said"]), name
    assert shapes.memoized(cache, lambda: "Computed again.") == "The memoized answer."
    for each in manifest["langchain"]:
        (generation,) = AskonceCache(cache).lookup(each["prompt"], each["llm_string"])
        assert generation.message.content == each["said"]


def assert_sources_are_watched(cache, manifest, project):
    def answers():
        return [cache.lookup(**manifest["library"][name]["asked"]).response for name in ("file", "child", "folder")]

    before = answers()
    (other_version,) = [each["response"] for each in manifest["entries"] if not each["served"]] or [None]
    contents.put_files(project, contents.EDITED)
    assert answers() == [other_version, None, before[2]]
    contents.put_files(project, contents.FILES)
    assert answers() == before


def assert_judgements_hold(cache, manifest):
    assert cache.lookup("m", "what is the house style").hit  # so it is not their form that keeps out those below
    assert not cache.lookup("m", shapes.REJECTED).hit
    for prompt, verdict in manifest["verdicts"].items():
        assert cache.lookup("m", prompt).hit == (verdict == "right"), prompt


def verdicts(cache):
    return {each.asked: each.verdict for each in cache.reviews("judged")}


def assert_it_answers(store, manifest, project, **settings):
    cache = opened(store, manifest, **settings)
    with cache:
        assert_the_library_answers(cache, manifest)
        assert_sources_are_watched(cache, manifest, project)
        assert_judgements_hold(cache, manifest)
        assert_the_proxy_answers(cache, manifest)


@fixtures("sqlite*.tar.gz", "postgres*.sql.gz")
def test_a_store_opens_whole(fixture, restored, project):
    manifest, settings = manifest_of(fixture), {}
    contents.put_files(project, contents.FILES)
    if "encrypted" in fixture.name:
        with pytest.raises(StoreError):
            Cache(restored)
        settings["encryption_key"] = contents.ENCRYPTION_KEY
    with opened(restored, manifest, operator=True, **settings) as cache:
        assert contents.entries(cache) == manifest["entries"]
        assert contents.counters(cache) == manifest["counters"]
        assert contents.reviews(cache) == manifest["reviews"]
        assert verdicts(cache) == manifest["verdicts"]
        assert cache.check().problems == []
        assert [each.entry.prompt for each in cache.query("包", namespace="support")] == ["Größe des Pakets? 小包\n"]
    assert_it_answers(restored, manifest, project, **settings)


@pytest.mark.both_stores
@fixtures("sqlite.jsonl")
def test_an_export_imports_whole(fixture, store, project):
    manifest = manifest_of(fixture)
    contents.put_files(project, contents.FILES)
    run("cache", "import", fixture, "--store", store, "--no-embed")
    with opened(store, manifest, operator=True) as cache:
        assert contents.entries(cache) == manifest["entries"]
        # The first format exports a verdict of "wrong" as a rejection.
        assert verdicts(cache) == ({} if fixture.parent.name == "format_1" else manifest["verdicts"])
        assert cache.check().problems == []
    assert_it_answers(store, manifest, project)


def assert_it_replays(store, manifest, **settings):
    cache = opened(store, manifest, mode="replay", **settings)
    with closing(Proxy(cache)) as proxy, http_client(base_url=proxy.url) as http:
        assert_hits(http, manifest["proxy"], key="none")


@fixtures("recording.tar.gz")
def test_a_database_recording_replays(fixture, restored):
    assert_it_replays(restored, manifest_of(fixture))


@fixtures("sqlite-encrypted.tar.gz")
def test_an_encrypted_store_is_read_in_replay_mode_and_left_as_it_is(fixture, restored):
    manifest, before = manifest_of(fixture), (restored / "askonce.db").read_bytes()
    with opened(restored, manifest, mode="replay", encryption_key=contents.ENCRYPTION_KEY) as cache:
        plain = manifest["library"]["plain"]
        assert cache.lookup(**plain["asked"]).response == plain["said"]
    assert (restored / "askonce.db").read_bytes() == before


@fixtures("recording.tar.gz")
def test_a_database_recording_is_converted_whole(fixture, restored, tmp_path):
    run("cache", "convert", tmp_path / "text", "--store", restored)
    shutil.rmtree(restored)
    assert_it_replays(None, manifest_of(fixture), recordings=tmp_path / "text")


@fixtures("recording.jsonl")
def test_an_exported_recording_replays(fixture, store):
    run("cache", "import", fixture, "--store", store, "--no-embed")
    assert_it_replays(store, manifest_of(fixture))


@fixtures("text-recording")
def test_a_text_recording_replays(fixture, tmp_path):
    assert_it_replays(None, manifest_of(fixture), recordings=shutil.copytree(fixture, tmp_path / "recordings"))
