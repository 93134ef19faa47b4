"""Small exchanges in each API's format, and the recorded ones where they are to be had."""

import json
from typing import NamedTuple

from askonce.config.load import load_settings
from askonce.core.keys import Owner, make_key
from askonce.providers import sse
from askonce.providers.base import Event
from askonce.providers.registry import ANSWER_APIS, EMBEDDING_APIS
from askonce.rules.admit import admit
from askonce.rules.request import Request
from tests.recorded import RECORDINGS

APIS = list(ANSWER_APIS.values())
CHAT, RESPONSES, MESSAGES = (ANSWER_APIS[path] for path in ("/chat/completions", "/responses", "/messages"))
COMPLETIONS, GEMINI = ANSWER_APIS["/completions"], ANSWER_APIS[":generateContent"]
OLLAMA_CHAT, OLLAMA_GENERATE = ANSWER_APIS["/api/chat"], ANSWER_APIS["/api/generate"]
BEDROCK, VERTEX = ANSWER_APIS["/invoke"], ANSWER_APIS[":rawPredict"]
EMBEDDINGS = EMBEDDING_APIS["/embeddings"]
SETTINGS = load_settings({})


class Sample(NamedTuple):
    path: str
    request: dict
    body: bytes
    status: int = 200

    @property
    def api(self):
        return ANSWER_APIS.get(self.path) or next(api for api in APIS if api.path in self.path)

    @property
    def streamed(self):
        return bool(self.request.get("stream"))

    @property
    def reply(self):
        return self.api.fold(sse.parse(self.body)).reply if self.streamed else json.loads(self.body)


def decision_for(parsed):

    request = Request(make_key(Owner("n"), "m", parsed.question, None), SETTINGS.profile(), automatic=True)
    return admit(request._replace(system=parsed.system, traits=parsed.traits), SETTINGS)


def bare_request(api):
    return api.parse_request(request_for(api))


def request_for(api):
    text = QUESTION[0]["content"]
    asked = {
        RESPONSES: {"input": QUESTION},
        COMPLETIONS: {"prompt": text},
        GEMINI: {"contents": [{"role": "user", "parts": [{"text": text}]}]},
        OLLAMA_CHAT: {"messages": QUESTION, "stream": False},
        OLLAMA_GENERATE: {"prompt": text, "stream": False},
    }
    return {"model": "m", **asked.get(api, {"messages": QUESTION})}


def named(*payloads):
    return [Event(payload["type"], json.dumps(payload, ensure_ascii=False)) for payload in payloads]


def chunk(delta, finish=None, index=0, **members):
    choice = {"index": index, "delta": delta, "finish_reason": finish, **members}
    return {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}


def chunks(*payloads):
    return [*(Event(None, json.dumps(payload, ensure_ascii=False)) for payload in payloads), Event(None, "[DONE]")]


def block(index, opening, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": opening}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


def logprob(token):
    return {"token": token, "logprob": -0.5, "bytes": list(token.encode()), "top_logprobs": []}


def completion(finish="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": "Oslo", **message}, "finish_reason": finish}
    return {"id": "c1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": USAGE}


def message(stop="end_turn", content=({"type": "text", "text": "Oslo"},)):
    head = {"id": "m1", "type": "message", "role": "assistant", "model": "m", "stop_sequence": None}
    return {**head, "content": list(content), "stop_reason": stop, "usage": {"input_tokens": 9, "output_tokens": 4}}


def said(*parts):
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": list(parts)}


def response(status="completed", output=None, why=None):
    output = [said({"type": "output_text", "text": "Oslo", "annotations": []})] if output is None else output
    usage = {"input_tokens": 9, "output_tokens": 4}
    head = {"id": "r1", "object": "response", "created_at": 1, "model": "m", "usage": usage}
    return {**head, "status": status, "output": output, "incomplete_details": why and {"reason": why}}


def text_completion(text="Oslo", finish="stop", **more):
    choice = {"text": text, "index": 0, "logprobs": None, "finish_reason": finish}
    return {"id": "c1", "object": "text_completion", "created": 1, "model": "m", "choices": [choice], **more}


def generated(*parts, finish="STOP", **more):
    candidate = {"content": {"role": "model", "parts": list(parts or [{"text": "Oslo"}])}, **more}
    usage = {"promptTokenCount": 9, "candidatesTokenCount": 3, "thoughtsTokenCount": 1, "cachedContentTokenCount": 2}
    return {"candidates": [candidate | ({"finishReason": finish} if finish else {})], "usageMetadata": usage}


def ollama_line(reason=None, response=None, **message):
    said = {"message": {"role": "assistant", "content": "", **message}} if response is None else {"response": response}
    ending = {"done_reason": reason, "prompt_eval_count": 9, "eval_count": 4} if reason else {}
    return {"model": "m", "created_at": "2027-01-15T08:00:00Z", **said, "done": bool(reason), **ending}


def unnamed(*payloads):
    return chunks(*payloads)[:-1]


QUESTION = [{"role": "user", "content": "Which city is the capital of Norway?"}]
USAGE = {"prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 13}
CALL = {"id": "t1", "type": "function", "function": {"name": "find", "arguments": '{"city":"Oslo"}'}}
TOOL_USE = {"type": "tool_use", "id": "t1", "name": "find", "input": {"city": "Oslo"}}
FUNCTION_CALL = {"type": "function_call", "id": "fc_1", "call_id": "t1", "status": "completed", **CALL["function"]}
GEMINI_CALL = {"functionCall": {"name": "find", "args": {"city": "Oslo"}}, "thoughtSignature": "c2ln"}
OLLAMA_CALL = {"function": {"name": "find", "arguments": {"city": "Oslo"}}}
LINK = {"url": "https://example.com", "title": "Norge", "start_index": 0, "end_index": 4}
CITATION = {"type": "char_location", "cited_text": "Oslo", "document_index": 0, "start_char_index": 0}

CHAT_EVENTS = chunks(
    chunk({"role": "assistant", "content": None}),
    chunk({"reasoning_content": "Not "}),
    chunk({"reasoning_content": "Tromsø"}),
    chunk({"content": "Oslo\u2028"}, logprobs={"content": [logprob("Oslo")], "refusal": None}),
    chunk({"content": "🇳🇴"}, logprobs={"content": [logprob("🇳🇴")], "refusal": None}),
    chunk({"annotations": [{"type": "link", "link": LINK}]}),
    chunk({"tool_calls": [{**CALL, "index": 0, "function": {"name": "find", "arguments": '{"city":'}}]}),
    chunk({"tool_calls": [{"index": 0, "function": {"arguments": '"Oslo"}'}}]}),
    chunk({}, "tool_calls"),
    {**chunk({}), "choices": [], "usage": USAGE},
)
MESSAGE_EVENTS = named(
    {"type": "message_start", "message": {**message(None, []), "usage": {"input_tokens": 9, "output_tokens": 1}}},
    *block(
        0,
        {"type": "thinking", "thinking": "", "signature": ""},
        {"type": "thinking_delta", "thinking": "Not Tromsø"},
        {"type": "signature_delta", "signature": "c2ln"},
    ),
    {"type": "ping"},
    *block(1, {"type": "redacted_thinking", "data": "aGlk"}),
    *block(
        2,
        {"type": "text", "text": ""},
        {"type": "citations_delta", "citation": CITATION},
        {"type": "text_delta", "text": "Os"},
        {"type": "text_delta", "text": "lo"},
    ),
    *block(
        3,
        {**TOOL_USE, "input": {}},
        {"type": "input_json_delta", "partial_json": '{"city":'},
        {"type": "input_json_delta", "partial_json": '"Oslo"}'},
    ),
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 4}},
    {"type": "message_stop"},
)
RICH_RESPONSE = response(
    output=[
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Not Tromsø"}]},
        said(
            {"type": "output_text", "text": "Oslo", "annotations": [{"type": "file_path", "file_id": "f1", "index": 0}]}
        ),
        FUNCTION_CALL,
    ]
)
RESPONSE_EVENTS = named(
    {"type": "response.created", "response": response("in_progress", [])},
    {"type": "response.output_item.added", "output_index": 0, "item": {**FUNCTION_CALL, "arguments": ""}},
    {"type": "response.function_call_arguments.delta", "output_index": 0, "delta": '{"city":"Oslo"}'},
    {"type": "response.output_item.done", "output_index": 0, "item": FUNCTION_CALL},
    {"type": "response.completed", "response": response(output=[FUNCTION_CALL])},
)


def _own(api, reply, **more):
    request = request_for(api) | more
    if isinstance(reply, list):
        return Sample(api.path, {**request, "stream": True}, sse.encode(reply))
    return Sample(api.path, request, json.dumps(reply).encode())


_TWO_CHOICES = [{**completion(content=text)["choices"][0], "index": at} for at, text in enumerate(["Oslo", "Oslo."])]
SAMPLES = {
    "own_chat": _own(CHAT, {**completion(reasoning="Not Bergen", tool_calls=[CALL]), "timings": {"predicted_n": 4}}),
    "own_chat_choices": _own(CHAT, {**completion(), "choices": _TWO_CHOICES}, n=2),
    "own_chat_stream": _own(CHAT, CHAT_EVENTS, stream_options={"include_usage": True}),
    "own_messages": _own(
        MESSAGES, message(content=[{"type": "text", "text": "Oslo", "citations": [CITATION]}]), max_tokens=9
    ),
    "own_messages_stream": _own(MESSAGES, MESSAGE_EVENTS, max_tokens=9),
    "own_error": _own(CHAT, {"error": {"message": "slow down"}})._replace(status=429),
    "own_stateful": _own(RESPONSES, response(), previous_response_id="r0"),
    "own_responses": _own(RESPONSES, RICH_RESPONSE),
    "own_responses_stream": _own(RESPONSES, RESPONSE_EVENTS),
    "own_completions": _own(COMPLETIONS, text_completion(usage=USAGE)),
    "own_completions_stream": _own(
        COMPLETIONS, chunks(text_completion("Os", None), text_completion("lo", usage=USAGE))
    ),
    "own_bedrock": _own(BEDROCK, message()),
    "own_bedrock_stream": _own(
        BEDROCK, [*MESSAGE_EVENTS[:-1], *named({"type": "message_stop", "amazon-bedrock-invocationMetrics": {}})]
    ),
    "own_vertex": _own(VERTEX, message()),
    "own_vertex_stream": _own(VERTEX, MESSAGE_EVENTS),
    "own_gemini": _own(GEMINI, generated({"text": "Not Bergen", "thought": True}, {"text": "Oslo"}, GEMINI_CALL)),
    "own_gemini_stream": _own(
        GEMINI,
        unnamed(
            generated({"text": "Not Bergen", "thought": True}, finish=None),
            generated({"text": "Os"}, finish=None),
            generated({"text": "lo"}, finish=None),
            generated({"text": "", "thoughtSignature": "c2ln"}),
        ),
    ),
    "own_ollama_chat": _own(OLLAMA_CHAT, ollama_line("stop", content="Oslo", thinking="Not Bergen")),
    "own_ollama_chat_stream": _own(
        OLLAMA_CHAT,
        unnamed(
            ollama_line(thinking="Not Bergen"),
            ollama_line(content="Os"),
            ollama_line(content="lo", tool_calls=[OLLAMA_CALL]),
            ollama_line("stop"),
        ),
    ),
    "own_ollama_generate": _own(OLLAMA_GENERATE, ollama_line("stop", "Oslo") | {"context": [1, 2]}),
    "own_ollama_generate_stream": _own(
        OLLAMA_GENERATE, unnamed(ollama_line(None, "Os"), ollama_line(None, "lo"), ollama_line("stop", ""))
    ),
}
for _file in sorted(RECORDINGS.glob("*.json")):
    _read = json.loads(_file.read_bytes())
    SAMPLES[_file.stem] = Sample(_read["url_path"], _read["request"], _read["response_body"].encode(), _read["status"])

# Its status is "complete", which the API does not define, so it is passed on and never stored.
UNKNOWN_STATUS = "responses_previous_response_id"
ANSWERED = [name for name, sample in SAMPLES.items() if sample.status == 200 and name != UNKNOWN_STATUS]
STREAMS = [name for name in ANSWERED if SAMPLES[name].streamed]

_CONTENT, _VALUES = {"content": {"parts": [{"text": "a"}]}, "taskType": "CLUSTERING"}, {"values": [0.5]}
# By path: a request for one input, and its reply.
EMBEDDING_SAMPLES = {
    "/embeddings": (
        {"model": "m", "input": [[1, 2]], "user": "ann"},
        {
            "object": "list",
            "model": "m",
            "data": [{"object": "embedding", "index": 0, "embedding": [0.5]}],
            "usage": {"prompt_tokens": 2, "total_tokens": 2},
        },
    ),
    ":batchEmbedContents": ({"model": "m", "requests": [_CONTENT]}, {"embeddings": [_VALUES]}),
    ":embedContent": ({"model": "m", **_CONTENT}, {"embedding": _VALUES, "usageMetadata": {"promptTokenCount": 2}}),
    ":predict": (
        {"model": "m", "instances": [{"content": "a"}]},
        {"predictions": [{"embeddings": {**_VALUES, "statistics": {"token_count": 2}}}]},
    ),
    "/api/embed": ({"model": "m", "input": ["a"]}, {"model": "m", "embeddings": [[0.5]], "prompt_eval_count": 2}),
    "/api/embeddings": ({"model": "m", "prompt": "a"}, {"embedding": [0.5]}),
}
