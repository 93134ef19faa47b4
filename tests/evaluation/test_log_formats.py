"""The same three calls, of which the last repeats the first, in each kind of file that people have."""

import base64
import csv
import gzip
import io
import itertools
import json
import tracemalloc
from datetime import UTC, datetime
from pathlib import Path

import openpyxl
import pytest
import yaml
from click.testing import CliRunner

from askonce.cli import main
from askonce.config.load import load_settings
from askonce.evaluation.traffic import read_traffic
from askonce.logs.reader import LogReader
from askonce.logs.times import parse_time
from askonce.providers import aws_events, sse
from askonce.providers.anthropic import Messages
from askonce.providers.base import MalformedError
from askonce.providers.openai.chat import Chat

ASKED = "Où est né Guignol, s'il vous plaît?"
CALLS = [("Be brief", "In Lyon."), ("Be formal", "It was in Lyon, madam."), ("Be brief", "In Lyon.")]
URL = "http://127.0.0.1/v1/chat/completions"
IDS = itertools.count()
TIME = "2026-03-02T10:00:00.000Z"


@pytest.fixture(autouse=True)
def no_models(monkeypatch):
    monkeypatch.setenv("ASKONCE_EMBEDDER", "off")


def messages(system):
    return [{"role": "system", "content": system}, {"role": "user", "content": ASKED}]


def body(system):
    return {"model": "gpt-4o", "messages": messages(system)}


def said(answer):
    return {"role": "assistant", "content": answer}


def reply(answer):
    choice = {"index": 0, "message": said(answer), "finish_reason": "stop"}
    usage = {"prompt_tokens": 20.0, "completion_tokens": 5}  # as a data frame writes a count
    return {"id": "c", "object": "chat.completion", "model": "gpt-4o", "choices": [choice], "usage": usage}


def each(make):
    return [make(*call) for call in CALLS]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(records):
    """As the tracing tools write CSV: whatever is not plain text is JSON in its cell."""
    writer = csv.DictWriter(text := io.StringIO(), records[0])
    writer.writeheader()
    writer.writerows({k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()} for row in records)
    return text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def langfuse():
    def row(system, answer):
        texts = {"input": messages(system), "output": said(answer), "usageDetails": {"input": 20, "output": 5}}
        kinds = {"type": "GENERATION", "level": "DEFAULT", "traceId": "t", "startTime": TIME}
        return kinds | texts | {"modelId": "clx1", "providedModelName": "gpt-4o", "modelParameters": {"top_p": 1}}

    return [row(*CALLS[0]) | {"type": "SPAN"}, *each(row), row(*CALLS[0]) | {"level": "ERROR", "output": None}]


def litellm():
    def row(system, answer):
        kinds = {"call_type": "acompletion", "status": "success", "startTime": 1772445600.5, "model_parameters": {}}
        return kinds | body(system) | {"response": reply(answer)}

    return [*each(row), row(*CALLS[0]) | {"status": "failure"}, row(*CALLS[0]) | {"call_type": "aembedding"}]


def spend_logs():
    sent = (body(system) | {"metadata": {"call": n}, "litellm_call_id": n} for n, (system, _) in enumerate(CALLS))
    return [row | {"messages": {}, "proxy_server_request": one} for row, one in zip(litellm(), sent, strict=False)]


def har():
    def entry(system, answer):
        stream = sse.encode(Chat().unfold(reply(answer), "stream with usage"))
        request = {"method": "POST", "url": URL, "postData": {"text": json.dumps(body(system) | {"stream": True})}}
        content = {"encoding": "base64", "text": base64.b64encode(stream).decode()}
        return {"startedDateTime": TIME, "request": request, "response": {"status": 200, "content": content}}

    page = {"request": {"method": "GET", "url": "http://127.0.0.1/"}, "response": {"status": 200}}
    return {"log": {"version": "1.2", "pages": [{"id": "p"}], "entries": [page, *each(entry)]}}


def cassette(encode):
    headers = {"Date": ["Mon, 02 Mar 2026 10:00:00 GMT"]}  # shared, so YAML writes an alias

    def interaction(system, answer):
        response = {"status": {"code": 200}, "headers": headers, "body": {"string": encode(json.dumps(reply(answer)))}}
        return {"request": {"method": "POST", "uri": URL, "body": json.dumps(body(system))}, "response": response}

    return {"interactions": each(interaction), "version": 1}


def batch():
    asked = [{"custom_id": f"r{n}", "method": "POST", "url": "/v1/chat/completions"} for n in range(3)]
    results = [{"custom_id": f"r{n}", "response": {"status_code": 200, "body": reply(CALLS[n][1])}} for n in (1, 2, 0)]
    return {
        "out.jsonl": lines(results),
        "in.jsonl": lines(a | {"body": body(c[0])} for a, c in zip(asked, CALLS, strict=True)),
    }


def sharegpt(system, answer):
    turns = zip(("system", "human", "gpt"), (system, ASKED, answer), strict=True)
    return {"conversations": [{"from": speaker, "value": text, "id": next(IDS)} for speaker, text in turns]}


def in_parts(*turns):
    return [{"role": turn["role"], "parts": [{"type": "text", "content": turn["content"]}]} for turn in turns]


def span(system, answer):
    return {"gen_ai.input.messages": in_parts(*messages(system)), "gen_ai.output.messages": in_parts(said(answer))}


def langfuse_of(asked, answer):
    return langfuse()[1] | {"input": asked, "output": answer}


FILES = {
    "opentelemetry": {"a.csv": table(each(span))},
    "langfuse in parts": {"a.jsonl": lines(each(lambda *call: langfuse_of(*span(*call).values())))},
    "bodies in parts": {
        "a.jsonl": lines(each(lambda s, a: {"request": {"messages": in_parts(*messages(s))}, "response": reply(a)}))
    },
    "vcr in utf-16": {"a.yaml": yaml.dump(cassette(str)).encode("utf-16")},
    "fine-tuning": {"a.jsonl": lines(each(lambda system, answer: {"messages": [*messages(system), said(answer)]}))},
    "sharegpt": {"a.json": json.dumps(each(sharegpt), indent=1)},
    "batch": batch(),
    "langfuse csv": {"a.csv": table(langfuse())},
    "langfuse quoted twice": {
        "a.csv": table([row | {"input": json.dumps(json.dumps(row["input"]))} for row in langfuse()])
    },
    "langfuse gzip": {"a.jsonl.gz": gzip.compress(lines(langfuse()).encode())},
    "langfuse page": {"a.json": json.dumps({"data": langfuse(), "meta": {"page": 1}})},
    "litellm": {"a.jsonl": lines(litellm())},
    "litellm spend logs": {"a.csv": table(spend_logs())},
    "har": {"a.har": json.dumps(har(), indent=2)},
    "har on one line": {"a.har": json.dumps(har())},
    "vcr yaml": {"a.yaml": yaml.dump(cassette(lambda text: gzip.compress(text.encode())))},
    "vcr json": {"a.json": json.dumps(cassette(str), indent=4)},
    "xlsx": {"a.xlsx": workbook(Log=[["Log"], ["System", "Question", "Answer"], *each(lambda s, a: [s, ASKED, a])])},
}


def write(files):
    for name, content in files.items():
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(files)


def read(files, **options):
    return list(read_traffic(write(files), LogReader(True, **options), load_settings({})))


def run(command, files, *options, status=0):
    result = CliRunner().invoke(main, [*command.split(), *write(files), *options], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def replay(files, *options, **expected):
    return run("replay --profile exact --json", files, *options, **expected)


@pytest.mark.parametrize("kind", FILES)
def test_each_kind_of_file_gives_the_same_calls(kind):
    assert [(call.request.key.prompt, call.answer.text) for call in read(FILES[kind])] == each(lambda _, a: (ASKED, a))
    (profile,) = json.loads(replay(FILES[kind]).stdout)["profiles"]
    assert (profile["hits"], profile["calls"], profile["wrongPerHit"]["count"]) == (1, 2, 0)


@pytest.mark.parametrize("kind", ["langfuse csv", "litellm", "har", "vcr yaml"])
def test_exports_keep_model_time_and_usage_and_the_doctor_reads_them(kind):
    call = read(FILES[kind])[0]
    assert (call.request.key.model, int(call.time), call.charge.usage[:2]) == ("gpt-4o", 1772445600, (20, 5))
    result = CliRunner().invoke(main, ["doctor", "--json", *FILES[kind]])
    assert (json.loads(result.stdout)["requests"], json.loads(result.stdout)["skipped"]) == (3, [])


def test_what_is_left_out_is_counted():
    result = replay(FILES["litellm"])
    assert sorted(json.loads(result.stdout)["leftOut"].values()) == [1, 1]
    assert "Left out 1 record: failed calls." in result.stderr


def test_no_part_of_a_message_is_lost():
    def asked(result, image):
        call = {"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": "f", "arguments": {}}]}
        answer = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": result}]}
        return [{"role": "user", "parts": [{"type": "blob", "content": image}]}, call, answer]

    rows = [langfuse_of(asked(*pair), "Done.") for pair in ("ab", "cb", "ac", "ab")]
    rows.append(langfuse_of(messages("s"), [in_parts(said("In"))[0] | {"finish_reason": "length"}]))
    *calls, cut = read({"a.jsonl": lines(rows)})
    keys = [call.request.key.id for call in calls]
    assert (len(set(keys)), keys[3]) == (3, keys[0])
    assert "tool result" in calls[0].request.traits
    assert cut.answer.refusal
    (data,) = read({"a.jsonl": lines([langfuse_of([{"role": "cook", "id": 7}], "Done.")])})
    assert data.request.key.prompt == '[{"role": "cook", "id": 7}]'
    unknown = {"a.jsonl": lines([langfuse_of([{"role": "user", "utterance": ASKED}], "Done.")])}
    assert "line 1: a message has no content, only role, utterance" in replay(unknown, status=2).stderr


@pytest.mark.parametrize(
    "change",
    [
        {"messages": messages("Be ... (litellm_truncated skipped 900 chars. See the callbacks) ... brief")},
        {"messages": "[{'role': 'user'...truncated by litellm, this logger does not support large content"},
        {"messages": messages("data:image/png;base64,[base64_data truncated: 1.2MB]")},
        {"messages": messages("redacted-by-litellm")},
        {"cache_hit": True},
        {"cache_hit": "True"},
    ],
)
def test_what_litellm_cut_or_served_from_its_cache_is_no_saving(change):
    paid = litellm()[0] | {"cache_hit": "False"}
    report = json.loads(replay({"a.jsonl": lines([paid, paid | change, paid | change])}).stdout)
    assert (report["requests"], report["profiles"][0]["hits"], list(report["leftOut"].values())) == (1, 0, [2])


def test_the_tools_that_langfuse_lists_among_the_messages_are_tools():
    tool = {"type": "function", "function": {"name": "f", "parameters": {}}}
    listed, result = {"role": "tool", "content": tool}, {"role": "tool", "content": {"type": "sunny"}}
    called = [*messages("s"), said(None) | {"tool_calls": [tool]}, result]
    inputs = [[*messages("s"), listed], {"messages": messages("s"), "tools": [tool]}, called]
    inputs.append({"input": messages("s"), "tools": [tool]})
    among, apart, answered, responses = read({"a.jsonl": lines(langfuse_of(one, said("So.")) for one in inputs)})
    assert among.request.key == apart.request.key == responses.request.key
    assert ["tool result" in call.request.traits for call in (among, answered)] == [False, True]


@pytest.mark.parametrize(
    ("path", "models", "dollars"),
    [
        ("/openai/deployments/{}/chat/completions?api-version=1", ("prod", "trial"), 1e-4),
        ("/model/us.anthropic.claude-{}-v1%3A0/invoke", ("sonnet-4-5-20250929", "haiku-4-5-20251001"), None),
        ("/model/anthropic.claude-{}/invoke-with-response-stream", ("sonnet-4-5", "haiku-4-5"), None),
        ("/v1/publishers/anthropic/models/claude-{}:rawPredict", ("sonnet-4-5", "haiku-4-5"), None),
    ],
)
def test_a_model_that_only_the_url_names(path, models, dollars):
    message = said([{"type": "text", "text": "So."}]) | {"type": "message", "id": "m", "stop_reason": "end_turn"}
    answer = reply("So.") if "chat" in path else message | {"usage": {"input_tokens": 20, "output_tokens": 5}}
    data = aws_events.encode(Messages().unfold(answer, "stream")) if "stream" in path else json.dumps(answer)

    def interaction(model):
        sent = json.dumps({"messages": messages("s")[1:]})
        request = {"method": "POST", "uri": f"http://127.0.0.1{path.format(model)}", "body": sent}
        return {"request": request, "response": {"status": {"code": 200}, "body": {"string": data}}}

    files = {"a.yaml": yaml.dump({"interactions": [interaction(model) for model in (*models, models[0])]})}
    report = json.loads(replay(files).stdout)
    assert (report["profiles"][0]["hits"], report["unpriced"]) == (1, 0)
    assert report["profiles"][0]["saved"] == pytest.approx(dollars or 1.35e-4, rel=0.11)  # a region costs a tenth more


def test_a_batch_without_its_results_has_unjudged_hits_and_results_alone_are_refused():
    (profile,) = json.loads(replay({"in.jsonl": batch()["in.jsonl"]}).stdout)["profiles"]
    assert (profile["hits"], profile["unjudged"]) == (1, 1)
    assert "name the batch's input file too" in replay({"out.jsonl": batch()["out.jsonl"]}, status=2).stderr


def test_every_answer_of_a_conversation_is_a_call_with_its_own_history():
    turns = [{"role": "user", "content": "Go on"}, said("One."), {"role": "user", "content": "Go on"}, said("Two.")]
    first, second = read({"a.jsonl": lines([{"messages": turns}])})
    assert (first.answer.text, second.answer.text) == ("One.", "Two.")
    assert first.request.key.id != second.request.key.id


@pytest.mark.parametrize(("part", "response"), [("input", "output"), ("context", "response")])
def test_alpaca_and_dolly_prompts_have_both_their_parts(part, response):
    pairs = [("Translate", "chat"), ("Define", "chat"), ("Translate", "chien"), ("Translate", "")]
    files = {"a.json": json.dumps([{"instruction": a, part: b, response: "x", "category": "qa"} for a, b in pairs])}
    assert [call.request.key.prompt for call in read(files)] == ["\n\n".join(filter(None, each)) for each in pairs]
    notes = replay(files).stderr
    assert f"made of the columns: instruction, {part}." in notes
    assert "Columns not read: category." in notes


def test_columns_can_be_chosen():
    files = {"a.csv": "ticket,prompt,model,bot\nLate,Help,m,Sorry\n"}
    assert "--response-column" in replay(files, status=2).stderr
    assert json.loads(replay(files, "--response-column", "bot").stdout)["unreadColumns"] == ["ticket"]
    (call,) = read(files, prompt_columns=["Prompt", "ticket"], response_column="bot")
    assert (call.request.key.prompt, call.answer.text) == ("Help\n\nLate", "Sorry")
    assert "none names tiket" in replay(files, "--prompt-column", "tiket", status=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        "2 Mar 2026",
        "March 2nd, 2026 12:00 AM",
        "02-Mar-26",
        "2.3.2026",
        "2026/3/2",
        "Mon Mar 02 2026 01:00:00 GMT+0100 (CET)",
    ],
)
def test_dates_as_people_write_them(text):
    assert parse_time(text) == datetime(2026, 3, 2, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("text", ["10:30", "Mar 2026", "2 Mar", "2 Mar 2026 10:00 CST", "31/02/2026", "nan"])
def test_a_time_that_would_need_a_guess_is_refused(text):
    with pytest.raises(MalformedError, match="its time"):
        parse_time(text)


def test_the_order_of_day_and_month_is_asked_for():
    files = {"a.csv": "date,time,prompt,response\n02/03/2026,10:00,a,b\n03/03/2026,9:00,a,b\n"}
    assert "line 2: its time, '02/03/2026 10:00', may have the day or" in replay(files, status=2).stderr
    for order, hits in (("day-first", 1), ("month-first", 0)):
        assert json.loads(replay(files, "--dates", order).stdout)["profiles"][0]["hits"] == hits


@pytest.mark.parametrize("kind", ["lines", "har", "vcr"])
def test_a_log_is_not_held_in_memory(kind, monkeypatch):
    monkeypatch.setattr("askonce.files.text.SAMPLE_BYTES", 100_000)

    def record(n):
        request = {"method": "POST", "url": URL, "body": json.dumps(body("s"))}
        return {"request": request, "response": {"status": 200, "body": json.dumps(reply(f"{n} " + "x" * 100_000))}}

    records = [record(n) for n in range(60)]
    content = lines(records) if kind == "lines" else json.dumps({"interactions": records} if kind == "vcr" else records)
    content = f'{{"log": {{"entries": {content}}}}}' if kind == "har" else content
    paths, settings = write({"a.yaml" if kind == "vcr" else "a.json": content}), load_settings({})
    read({"b.yaml": FILES["vcr yaml"]["a.yaml"]})  # so that no import is counted
    tracemalloc.start()
    try:
        traffic = read_traffic(paths, LogReader(True), settings)
        assert [int(call.answer.text[:4].split()[0]) for call in traffic] == list(range(60))
        assert tracemalloc.get_traced_memory()[1] < len(content) / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yaml", "interactions:\n- request: [\n", "line 3: this is not valid YAML"),
        ("a.yaml", "name: x\n", "not a VCR cassette"),
        ("a.yaml", "interactions:\n- &a [*a]\n", "over the limit"),
        ("a.har", json.dumps(har(), indent=1)[:-30], "not valid JSON"),
        ("a.har", json.dumps([har()["log"]["entries"][1] | {"response": 7}]), "not shaped"),
        ("a.jsonl.gz", gzip.compress(lines(litellm()).encode())[:-20], "cannot be read"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "save the sheet as .xlsx"),
        ("a.jsonl", lines([litellm()[0] | {"response": "redacted-by-litellm"}]), "truncated or redacted"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_the_cause(name, content, message):
    assert message in replay({name: content}, status=2).stderr


def test_the_doctor_names_only_the_first_skipped_records():
    result = run("doctor --json", {"a.jsonl": lines([body("s"), *range(500)])}, status=2)
    assert result.stderr.count("Skipped a.jsonl") == 10
    assert "Skipped 490 more" in result.stderr
    assert len(json.loads(result.stdout)["skipped"]) == 500


@pytest.mark.parametrize("header", [["Questions", "Answers"], ["Title", "Body"], ["Q", "A"]])
def test_a_workbook_is_imported_as_it_is_shown(header, store):
    cells = [(5, '"$"#,##0.00', "$5.00"), (0.15, "0%", "15%"), (42, "General", "42"), (501, "00000", "00501")]
    cells += [(1234.5, "#,##0.0\\ [$€-407]", "1,234.5 €"), (datetime(2026, 3, 2), "d mmm yyyy", "2026-03-02")]
    rows = [[*header, "Updated"], *([f"q{n}", value, "2 Mar 2026"] for n, (value, _, _) in enumerate(cells))]
    book = openpyxl.load_workbook(io.BytesIO(workbook(Cover=[["Our FAQ"]], FAQ=rows)))
    for n, (_, pattern, _) in enumerate(cells):
        book["FAQ"].cell(n + 2, 2).number_format = pattern
    book.save("faq.xlsx")
    notes = run("cache import faq.xlsx --model m", {}, "--store", str(store)).stderr
    assert "Columns not read: Updated." in notes
    assert "header: Cover." in notes
    got = [run(f"cache get m q{n}", {}, "--store", str(store)).stdout for n in range(len(cells))]
    assert got == [shown for _, _, shown in cells]
