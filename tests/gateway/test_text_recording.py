import json
import re
from datetime import datetime

import openai
import pytest

import askonce
from askonce import ConfigError
from askonce.config.load import load_settings
from askonce.config.masks import compiled
from askonce.providers import sse
from tests.gateway.support import APIS, KEY, PATHS, QUESTION, STATUS_ERRORS, body_of, stored_bytes, until
from tests.providers.samples import chunk, chunks, logprob

one_way = pytest.mark.parametrize("way", ["wrapped"])


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "recordings"


@pytest.fixture
def recording(connect, folder):
    return lambda mode, **settings: connect(mode=mode, recordings=folder, **settings)


def texts(folder):
    return {path.name: path.read_text("utf-8") for path in folder.iterdir()}


def models(caller, provider=None, name="listed"):
    if provider:
        provider.script(chunks=[json.dumps({"object": "list", "data": [{"id": name}]}).encode()])
    return [model.id for model in caller.wait(caller.client("chat").models.list()).data]


def test_each_exchange_is_a_stable_file_that_replays_with_no_key_or_store(recording, provider, folder, store):
    def everything(caller, provider=None, **options):
        said = [caller.ask(api=api, stream=stream, **options).text for api in APIS for stream in (False, True)]
        return said, caller.embed(["a", "b"]).data, models(caller, provider)

    recorded = everything(recording("record"), provider)
    files, calls = texts(folder), len(provider.requests)
    assert len(files) == calls == 8
    assert sum(name.startswith("how-do-i-reset-my-password-") and QUESTION in text for name, text in files.items()) == 6
    assert not any(KEY in text or provider.url in text for text in files.values())
    for mode in ("record", "replay"):
        assert everything(recording(mode), key="none") == recorded
    assert (texts(folder), len(provider.requests), store.exists()) == (files, calls, False)


@one_way
def test_what_wrap_recorded_the_proxy_replays_after_a_rename_and_an_edit(recording, provider, folder, serve):
    recorder = recording("record")
    said, listed = recorder.ask().text, models(recorder, provider)
    (path,) = folder.glob("how-*")
    (folder / "login").mkdir()
    edited = path.read_text().replace(said, "Édited").replace("\n", "\r\n")
    (folder / "login" / "reset.json").write_text("\ufeff" + edited, "utf-8")
    path.unlink()
    http = serve(mode="replay", recordings=folder, openai_upstream="http://127.0.0.1:9/api/v1").http
    body = {"model": "stand-in", "messages": [{"role": "user", "content": QUESTION}]}
    assert http.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]["content"] == "Édited"
    assert [model["id"] for model in http.get("/v1/models").json()["data"]] == listed


def test_reads_replay_beside_a_recording_in_a_store(connect, provider):
    recorder = connect(mode="record")
    listed = models(recorder, provider)
    recorder.close()
    assert (models(connect(mode="replay")), len(provider.requests)) == (listed, 1)


@one_way
def test_a_poll_sees_changes_while_it_is_recorded_and_replays_them_and_then_the_last(recording, provider):
    recorder = recording("record")
    assert [models(recorder, provider, name) for name in ("old", "new")] == [["old"], ["new"]]
    player = recording("replay")
    assert [models(player) for _ in range(3)] == [["old"], ["new"], ["new"]]


@one_way
def test_a_miss_shows_the_difference_and_a_mask_added_later_mends_it(recording, provider):
    said = recording("record").ask("Today is 2 March 2026. What is due for order-17?").text
    later = "Today is Tuesday, March 3, 2026. What is due for order-18?"
    with pytest.raises(STATUS_ERRORS, match=r"differs in: messages\[0\].content \(recorded .+2 March.+ now .+Tuesday"):
        recording("replay").ask(later, retries=2)
    player = recording("replay", mask=["@date", r"(?<=order-)\d+"])
    assert player.ask(later).text == said
    with pytest.raises(STATUS_ERRORS, match="not in the recording"):
        player.ask(later.replace("due", "paid"))
    assert len(provider.requests) == 1


@one_way
def test_the_provider_gets_the_real_text_and_the_file_the_masked(recording, provider, folder):
    recording("record", mask="@date").ask("It is 2026-03-02T10:00:00Z", model="m-2026-01-01")
    assert provider.requests[0].json["messages"][0]["content"] == "It is 2026-03-02T10:00:00Z"
    ((name, text),) = texts(folder).items()
    assert name.startswith("it-is-masked-")
    assert json.loads(text)["request"]["body"] == {
        "messages": [{"role": "user", "content": "It is <masked 1>"}],
        "model": "m-2026-01-01",
    }


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S.%f", "%d/%m/%Y", "%A, %B %d, %Y", "%a %d %b %Y"])
def test_the_date_mask_covers_every_day_of_a_year(form):
    (mask,) = compiled(["@date"])
    days = (datetime.fromordinal(739_600 + n).strftime(form) for n in range(366))
    assert {mask.sub("X", f"On {day}, pay 12.") for day in days} == {"On X, pay 12."}


@pytest.mark.parametrize("mask", ["(", "@today", [7]])
def test_a_bad_mask_is_refused(mask):
    with pytest.raises(ConfigError, match="mask"):
        load_settings({"mask": mask})


@one_way
def test_credentials_in_a_body_a_prompt_or_a_reply_are_not_kept(recording, provider, folder):
    def ask(caller, token):
        tool = {"type": "mcp", "server_label": "x", "authorization": token, "headers": {"X-Team": token}}
        return caller.ask(f"Is {KEY} valid?", api="responses", tools=[tool])

    token = "mcp-token-0123456789"
    provider.script(edit=lambda chunk: chunk.replace(b'"stand-in"', json.dumps(token).encode()))
    ask(recording("record"), token)
    ((name, text),) = texts(folder).items()
    assert "0123456789" not in name + text
    assert ask(recording("replay"), "another").hit


@one_way
def test_broken_streams_and_skipped_requests_are_not_recorded(recording, provider, folder):
    recorder = recording("record")
    provider.script(edit=lambda chunk: chunk.replace(b"data: [DONE]", b": cut"))
    recorder.ask(stream=True)
    recorder.ask(skipCache=True)
    recorder.close()
    assert not folder.exists()


@one_way
def test_identical_calls_at_once_are_recorded_in_the_order_in_which_they_were_made(recording, provider, pool, gate):
    recorder = recording("record")
    provider.script(gates={1: gate})
    first = pool.submit(recorder.ask, stream=True)
    until(lambda: provider.requests)
    second = pool.submit(recorder.ask, stream=True)
    second.result()
    gate.set()
    said, player = [first.result().text, second.result().text], recording("replay")
    assert [player.ask().text for _ in said] == said == ["This is answer 1.", "This is answer 2."]


@one_way
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: f"<<<<<<< ours\n{text}=======\n{text}>>>>>>> theirs\n", "merge conflict"),
        (lambda text: text[:50], "not valid JSON"),
        (lambda text: text.replace("contentType", "type"), "needs a contentType"),
    ],
)
def test_a_damaged_file_is_named_and_nothing_is_forwarded(recording, provider, folder, damage, cause):
    recording("record").ask()
    (path,) = folder.iterdir()
    path.write_text(damage(path.read_text()))
    with pytest.raises(STATUS_ERRORS, match=f"{path.name} cannot be read: .*{cause}"):
        recording("record").ask()
    assert len(provider.requests) == 1


def test_gemini_and_ollama_streams_replay_in_their_own_formats(serve, provider, folder):
    asked = {
        "/u/g/v1beta/models/m:streamGenerateContent?alt=sse&key=": {"contents": [{"parts": [{"text": QUESTION}]}]},
        "/u/g/v1beta/models/m:streamGenerateContent?key=": {"contents": [{"parts": [{"text": QUESTION}]}]},
        "/u/o/api/chat?key=": {"model": "m", "messages": [{"role": "user", "content": QUESTION}]},
    }

    def replies(mode, key):
        upstreams = {"g": f"gemini:{provider.url}", "o": f"ollama:{provider.url}"}
        http = serve(mode=mode, recordings=folder, upstreams=upstreams).http
        del http.headers["authorization"]
        responses = [http.post(path + key, json=body).raise_for_status() for path, body in asked.items()]
        events = [[json.loads(line.removeprefix("data:")) for line in each.iter_lines() if line] for each in responses]
        return events, [each.headers["content-type"] for each in responses]

    recorded = replies("record", KEY)
    until(lambda: len(list(folder.glob("*.json"))) == 3)
    assert (replies("replay", "none"), len(provider.requests)) == (recorded, 3)
    assert KEY not in "".join(texts(folder).values())


@pytest.fixture
def kept(folder):
    return {"recordings": folder}


@one_way
@pytest.mark.parametrize("api", APIS)
def test_a_key_that_a_stream_repeats_in_pieces_is_not_kept(connect, provider, kept, tmp_path, monkeypatch, api):
    monkeypatch.setattr("demo.provider._pieces", lambda text: re.findall(".{1,5}", text))
    provider.answer = lambda question: f"It is {KEY}, I repeat, {KEY}."
    recorder = connect(mode="record", **kept)
    assert KEY in recorder.ask(api=api, stream=True).text
    recorder.close()
    player = connect(mode="replay", **kept)
    assert player.ask(api=api, stream=True).text == "It is <credential>, I repeat, <credential>."
    player.close()
    assert KEY.encode() not in stored_bytes(tmp_path)


@one_way
def test_nor_one_in_tool_calls_that_arrive_in_turns_or_in_a_list_of_tokens(recording, provider, folder):
    pieces = re.findall(".{1,5}", KEY)
    calls = [{"index": n, "function": {"name": "f", "arguments": piece}} for piece in pieces for n in (0, 1)]
    said = [chunk({"content": piece}, logprobs={"content": [logprob(piece)]}) for piece in pieces]
    events = chunks(*said, *(chunk({"tool_calls": [call]}) for call in calls), chunk({}, "stop"))
    provider.script(chunks=[sse.encode(events)])
    recording("record").ask(stream=True)
    (text,) = texts(folder).values()
    assert (text.count("<credential>"), pieces[-2] in text, "bytes" in text) == (3, False, False)


def azure(cache, url, deployment):
    """An answer and two embeddings from the deployment."""
    options = {"api_key": KEY, "api_version": "1", "max_retries": 0}
    client = openai.AzureOpenAI(azure_endpoint=url, azure_deployment=deployment, **options)
    client = askonce.wrap(client, cache) if cache else client
    said = client.chat.completions.create(**body_of()).choices[0].message.content
    return said, client.embeddings.create(model="embedder", input=["a", "b"]).data


@pytest.mark.parametrize("way", ["proxy", "wrapped"])
def test_azure_deployments_are_recorded_apart_whatever_model_the_body_names(connect, provider, kept, way):
    for mode in ("record", "replay"):
        caller = connect(mode=mode, upstreams={"az": f"azure:{provider.url}"}, **kept)
        place = (None, f"{caller.proxy.url}/u/az") if caller.proxy else (caller.cache, provider.url)
        said = [azure(*place, name)[0] for name in ("stand-in", "tuned")]
        assert (said, len(provider.requests)) == (["This is answer 1.", "This is answer 3."], 4)
        caller.close()


@one_way
def test_a_recording_that_does_not_name_its_deployment_still_replays(connect, provider, kept, monkeypatch):
    with monkeypatch.context() as as_format_2:
        as_format_2.setattr("askonce.gateway.routing.Route.deployment", "")
        recorder = connect(mode="record", **kept)
        recorded = azure(recorder.cache, provider.url, "tuned")
        recorder.close()
    for path in kept["recordings"].iterdir():
        path.write_text(path.read_text().replace('"version": 3', '"version": 1'))
    assert (azure(connect(mode="replay", **kept).cache, provider.url, "tuned"), len(provider.requests)) == (recorded, 2)


def test_a_deployment_in_the_upstreams_own_address_does_not_count(serve, provider, folder):
    for mode, url in [("record", f"{provider.url}/openai/deployments/a"), ("replay", provider.url)]:
        serve(mode=mode, recordings=folder, openai_upstream=url).http.post(
            PATHS["chat"], json=body_of()
        ).raise_for_status()
    assert len(provider.requests) == 1
