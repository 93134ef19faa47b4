"""Run by test_tracing.py, since an SDK that is set up stays so for the whole process. Prints the spans of each step."""

import asyncio
import json
import sys
import threading
from contextlib import suppress

import anthropic
import openai

import askonce
from demo.provider import Provider
from tests.gateway.support import QUESTION, REWORDED, Proxy, body_of, until

with Provider(lambda question: "Open Settings.") as provider:
    settings = {"openai_upstream": f"{provider.url}/v1", "anthropic_upstream": provider.url, "verifier": None}
    cache = askonce.Cache("store", embedder=lambda texts: [[1.0] * 8 for _ in texts], **settings)
    proxy = Proxy(cache)
    wrapped = askonce.wrap(openai.OpenAI(base_url=f"{provider.url}/v1", api_key="k", max_retries=0), cache)
    for _ in range(2):
        cache.get_or_compute("early", QUESTION, lambda: "Open Settings.")
        wrapped.chat.completions.create(**body_of(model="early"))
    steps = {"imported": [name for name in sys.modules if name.startswith("opentelemetry.sdk")]}

    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    exporter, sdk = InMemorySpanExporter(), TracerProvider()
    sdk.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(sdk)
    own = trace.get_tracer("application")

    def keep(name, count):
        until(lambda: len(exporter.get_finished_spans()) >= count)
        steps[name] = [json.loads(span.to_json()) for span in exporter.get_finished_spans()]
        exporter.clear()

    def compute():
        with own.start_as_current_span("model call"):
            return "Open Settings."

    def fail():
        raise ValueError(QUESTION)

    cache.get_or_compute("m", QUESTION, compute)
    cache.get(model="m", prompt=QUESTION)
    cache.lookup("m", REWORDED)
    asyncio.run(askonce.AsyncCache("store", embedder=None).fetch("m", QUESTION, compute))
    with suppress(ValueError):
        cache.fetch("failing", QUESTION, fail)
    keep("library", 6)

    from langchain_core.language_models import FakeListLLM

    from askonce.integrations.langchain import AskonceCache

    chain = FakeListLLM(responses=["Open Settings."], cache=AskonceCache(cache))
    for _ in range(2):
        chain.invoke(QUESTION)
    keep("langchain", 2)

    with own.start_as_current_span("request"):
        for _ in range(2):
            wrapped.chat.completions.create(**body_of(temperature=0.2))
        wrapped.embeddings.create(model="e", input=QUESTION)
    keep("wrapped", 4)

    gate, parent = threading.Event(), {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}
    provider.script(gates={2: gate})
    with proxy.http.stream("POST", "/v1/messages", json=body_of("messages", stream=True), headers=parent) as reply:
        keep("during a stream", 0)
        gate.set()
        reply.read()
    keep("stream", 1)
    provider.script(500)
    proxy.http.post("/v1/chat/completions", json=body_of(model="failing"))
    proxy.http.post("/v1/chat/completions", content=b"{")
    keep("errors", 2)

    claude = anthropic.Anthropic(base_url=provider.url, api_key="k")
    served = anthropic.Anthropic(base_url=str(proxy.http.base_url), api_key="k")
    wrapped_claude = askonce.wrap(claude, cache)
    for name, client in (("miss", wrapped_claude), ("hit", wrapped_claude)):
        client.messages.create(**body_of("messages", model="claude"))
        keep(f"anthropic {name}", 2)
    list(wrapped_claude.messages.create(**body_of("messages", model="claude", stream=True)))
    keep("anthropic streamed hit", 2)
    served.messages.create(**body_of("messages", model="served"))
    keep("anthropic through the server", 2)

    azure = openai.AzureOpenAI(azure_endpoint=provider.url, api_key="k", api_version="1")
    bedrock = anthropic.AnthropicBedrock(base_url=provider.url, api_key="k", aws_region="us-east-1")
    vertex = anthropic.AnthropicVertex(base_url=f"{provider.url}/v1", access_token="t", region="r", project_id="p")
    provider.script(edit=lambda body: body.replace(b'"stop"', b'"length"'))
    askonce.wrap(azure, cache).chat.completions.create(**body_of())
    for client in (bedrock, vertex):
        askonce.wrap(client, cache).messages.create(**body_of("messages"))
    keep("clouds", 5)

    telling = askonce.Cache("store", embedder=None, trace_content=True)
    telling.lookup("m", QUESTION)
    client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="k")
    list(askonce.wrap(client, telling).chat.completions.create(**body_of(stream=True)))
    keep("content", 2)
    proxy.close()
print(json.dumps(steps))
