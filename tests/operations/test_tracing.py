import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gateway.support import QUESTION


@pytest.fixture(scope="module")
def spans(tmp_path_factory):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("ASKONCE_", "OTEL_"))}
    env["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])
    command, folder = [sys.executable, "-m", "tests.operations.traced_program"], tmp_path_factory.mktemp("traced")
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def outcomes(spans):
    return [(span["name"], span["attributes"].get("askonce.outcome")) for span in spans]


def test_askonce_does_not_import_the_sdk(spans):
    assert spans["imported"] == []


def test_the_library(spans):
    call, miss, _, similar, _, failed = spans["library"]
    assert outcomes(spans["library"][1:5]) == [
        ("cache_fetch m", "miss"),
        ("cache_get m", "exact_hit"),
        ("cache_lookup m", "semantic_hit"),
        ("cache_fetch m", "exact_hit"),
    ]
    assert call["parent_id"] == miss["context"]["span_id"]
    assert similar["attributes"]["askonce.entry.id"] == miss["attributes"]["askonce.entry.id"]
    assert (failed["attributes"]["error.type"], failed["status"]["status_code"]) == ("ValueError", "ERROR")


def test_langchain(spans):
    assert [outcome for _, outcome in outcomes(spans["langchain"])] == ["miss", "exact_hit"]


def test_a_hit_of_a_wrapped_client_is_not_billed(spans):
    *calls, request = spans["wrapped"]
    assert outcomes(calls) == [("chat stand-in", "miss"), ("chat stand-in", "exact_hit"), ("embeddings e", "miss")]
    assert {each["parent_id"] for each in calls} == {request["context"]["span_id"]}
    miss, hit, _ = (each["attributes"] for each in calls)
    assert miss["gen_ai.usage.input_tokens"] == hit["askonce.saved.input_tokens"] > 0
    assert not any(name.startswith("gen_ai.usage") for name in hit)
    assert (hit["gen_ai.provider.name"], hit["gen_ai.request.temperature"]) == ("openai", 0.2)
    assert hit["gen_ai.response.finish_reasons"] == ["stop"]


def test_the_servers_span_joins_the_callers_trace_and_ends_with_the_stream(spans):
    (span,) = spans["stream"]
    assert spans["during a stream"] == []
    assert (span["context"]["trace_id"], span["parent_id"]) == ("0x" + "a" * 32, "0x" + "b" * 16)
    assert span["attributes"]["gen_ai.usage.output_tokens"] > 0
    assert sorted(each["attributes"]["error.type"] for each in spans["errors"]) == ["400", "500"]


@pytest.mark.parametrize(("step", "times"), [("miss", 1), ("through the server", 1), ("hit", 0), ("streamed hit", 0)])
def test_tokens_are_counted_once_under_an_sdk_that_traces_itself(spans, step, times):
    both = [span["attributes"] for span in spans[f"anthropic {step}"]]
    assert sum("gen_ai.usage.input_tokens" in each for each in both) == times
    assert ["gen_ai.response.id" in each for each in both] == [True, True]


def test_clouds_and_endings_have_the_conventions_names(spans):
    ours = [span["attributes"] for span in spans["clouds"] if "askonce.outcome" in span["attributes"]]
    assert [each["gen_ai.provider.name"] for each in ours] == ["azure.ai.openai", "aws.bedrock", "gcp.vertex_ai"]
    assert ours[0]["gen_ai.response.finish_reasons"] == ["length"]


def test_text_is_there_only_when_asked_for(spans):
    by_default = json.dumps([each for name, each in spans.items() if name != "content"])
    assert not any(text in by_default for text in ("password", "Open Settings"))
    for span in spans["content"]:
        asked, said = (json.loads(span["attributes"][f"gen_ai.{way}.messages"]) for way in ("input", "output"))
        assert [each[0]["parts"][0]["content"] for each in (asked, said)] == [QUESTION, "Open Settings."]
