"""A hit by meaning carries the answer, and nothing that belongs to the prompt which produced it."""

import json

from askonce.providers import sse
from tests.gateway.support import PATHS, QUESTION, REWORDED, body_of
from tests.providers.samples import (
    USAGE,
    chunk,
    chunks,
    completion,
    generated,
    message,
    ollama_line,
    response,
    said,
    text_completion,
)

ANSWER = "Open Settings and choose Reset password."
TEXT, NEW = {"type": "text", "text": ANSWER}, {"novelty": "theirs"}
THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": "theirs"}]}
ON_PROMPT = {"prompt_filter_results": [{"prompt_index": 0, "content_filter_results": {"theirs": {}}}]}


def with_choice(reply, **members):
    return reply | {"choices": [reply["choices"][0] | members]}


def gemini(question):
    return {"contents": [{"parts": [{"text": question}]}]}


def prompt(question):
    return {"model": "stand-in", "prompt": question, "stream": False}


def chat(**fields):
    return lambda question: body_of(question=question, **fields)


# A path, the request for a question, and a reply in which all that is not the answer says "theirs".
CASES = [
    (PATHS["chat"], chat(), completion(content=[THINKING, TEXT])),
    (PATHS["chat"], chat(), completion(content=ANSWER) | ON_PROMPT),
    (PATHS["chat"], chat(), with_choice(completion(content=[NEW | {"type": "plan"}, TEXT | NEW], **NEW), **NEW) | NEW),
    (PATHS["chat"], chat(stream=True), chunks({"choices": [], **ON_PROMPT}, chunk({"content": ANSWER}, "stop"))),
    (
        PATHS["chat"],
        chat(stream=True),
        chunks(
            chunk({"content": [THINKING]}),
            chunk({"content": [THINKING, TEXT | {"text": ANSWER[:4]}]}),
            chunk({"content": ANSWER[4:]}, "stop"),
        ),
    ),
    (PATHS["chat"], chat(stream=True), chunks(NEW, chunk({"content": ANSWER}, "stop"))),
    ("/v1/completions", prompt, text_completion(ANSWER, usage=USAGE) | ON_PROMPT),
    (
        PATHS["messages"],
        lambda question: body_of("messages", question),
        message(content=[{"type": "compaction", "content": "theirs"}, TEXT | NEW]) | {"diagnostics": NEW},
    ),
    (
        PATHS["responses"],
        lambda question: body_of("responses", question),
        response(output=[said(TEXT | NEW | {"type": "output_text"}) | NEW]) | {"content_filters": [NEW]},
    ),
    (
        "/u/g/v1beta/models/m:generateContent",
        gemini,
        generated({"text": ANSWER, **NEW}, NEW, **NEW) | {"promptFeedback": {"safetyRatings": [NEW]}},
    ),
    ("/u/o/api/chat", chat(stream=False), ollama_line("stop", content=ANSWER, **NEW) | NEW),
]


def test_only_what_is_known_to_belong_to_the_answer_is_carried(serve, provider):
    provider.digests["stand-in:latest"] = "first"
    upstreams = {"g": f"gemini:{provider.url}", "o": f"ollama:{provider.url}"}
    roots = {"openai_upstream": f"{provider.url}/v1", "anthropic_upstream": provider.url}
    http = serve(models=True, upstreams=upstreams, **roots).http

    def ask(number, path, body, reply):
        provider.scripts.clear()
        provider.script(chunks=[sse.encode(reply) if isinstance(reply, list) else json.dumps(reply).encode()])
        headers = {"x-askonce-namespace": f"n{number}"}
        _, exact, reworded = (http.post(path, json=body(q), headers=headers) for q in (QUESTION, QUESTION, REWORDED))
        assert exact.headers["cache-status"].startswith("askonce; hit")
        return "semantic" in reworded.headers["cache-status"], exact.text, reworded.text

    for number, case in enumerate(CASES):
        hit, exact, reworded = ask(number, *case)
        assert (hit, "theirs" in exact, "theirs" in reworded, ANSWER in reworded) == (True, True, False, True), number
    # These callers need what belongs to the prompt, so for them a rewording misses.
    assert not ask(-1, "/u/o/api/generate", prompt, ollama_line("stop", ANSWER) | {"context": [1, 2]})[0]
    assert not ask(-2, PATHS["chat"], chat(logprobs=True), completion(content=ANSWER))[0]
