"""Callers of the gateway: the official SDKs, through the proxy or wrapped, behind one blocking interface."""

import asyncio
import inspect
import socket
import threading
import time
from types import SimpleNamespace
from typing import NamedTuple

import anthropic
import httpx2
import openai
import uvicorn

import askonce
from askonce.proxy.app import App
from askonce.proxy.connection import Connection

APIS = ("chat", "responses", "messages")
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
QUESTION, REWORDED = "How do I reset my password?", "How can I reset my password?"
KEY = "sk-test-first-0123456789"
STATUS_ERRORS = (openai.APIStatusError, anthropic.APIStatusError)
BROKEN = (openai.APIConnectionError, anthropic.APIConnectionError, httpx2.TransportError)

# Uvicorn sleeps in tenths of a second, at least once as it stops, and the tests stop hundreds of servers.
uvicorn.server.asyncio = SimpleNamespace(**vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 10)})


def until(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the awaited condition never held"
        time.sleep(0.005)


def user(text):
    return {"role": "user", "content": text}


def body_of(api="chat", question=QUESTION, **fields):
    """`question` is a text or a list of turns."""
    turns = [user(question)] if isinstance(question, str) else question
    usual = {"input": turns} if api == "responses" else {"messages": turns}
    return {"model": "stand-in", **usual, **({"max_tokens": 100} if api == "messages" else {}), **fields}


def stored_bytes(folder):
    """Read these only once the cache is closed: closing a file drops the process's locks on it."""
    return b"".join(path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())


class Said(NamedTuple):
    text: str
    headers: httpx2.Headers

    @property
    def status(self):
        return self.headers["cache-status"]

    @property
    def hit(self):
        return self.status.startswith("askonce; hit")

    @property
    def reason(self):
        return self.headers["x-askonce-reason"]


class Proxy:
    """The real application on uvicorn, in a thread. `http` is a plain client of it."""

    def __init__(self, cache):
        self.cache = cache
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(
            App(cache),
            interface="asgi3",
            http=Connection,
            ws="websockets-sansio",
            log_config=None,
            access_log=False,
            date_header=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        until(lambda: self._server.started)
        self.http = httpx2.Client(base_url=self.url, headers={"authorization": f"Bearer {KEY}"}, trust_env=False)

    def close(self):
        self.http.close()
        self._server.should_exit = True
        self._thread.join()


class Caller:
    """Both vendors' SDKs, pointed at `url`, and wrapped if there is a `wrapped_in` cache."""

    def __init__(self, url, cache, wrapped_in=None, is_async=False):
        self.cache, self._url, self._wrapped_in, self._clients, self._loop = cache, url, wrapped_in, {}, None
        if is_async:
            self._loop = asyncio.new_event_loop()
            self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
            self._thread.start()
        self._lock = threading.Lock()
        self.proxy = None

    def client(self, api):
        vendor = "anthropic" if api == "messages" else "openai"
        with self._lock:
            if vendor not in self._clients:
                if vendor == "openai":
                    kind, url = openai.AsyncOpenAI if self._loop else openai.OpenAI, f"{self._url}/v1"
                else:
                    kind, url = anthropic.AsyncAnthropic if self._loop else anthropic.Anthropic, self._url
                client = kind(base_url=url, api_key=KEY, max_retries=0, timeout=10)
                self._clients[vendor] = askonce.wrap(client, self._wrapped_in) if self._wrapped_in else client
            return self._clients[vendor]

    def wait(self, result):
        """The value of a sync or an async SDK call."""

        async def awaited():
            return await result

        if not inspect.isawaitable(result):
            return result
        return asyncio.run_coroutine_threadsafe(awaited(), self._loop).result(20)

    def open(self, question=QUESTION, api="chat", stream=False, headers=None, key=KEY, retries=0, **fields):
        """The reply's headers, and the SDK's message or stream."""
        client = self.client(api).with_options(api_key=key, max_retries=retries)
        resource = client.chat.completions if api == "chat" else getattr(client, api)
        arguments = body_of(api, question) | ({"stream": True} if stream else {})
        raw = self.wait(resource.with_raw_response.create(**arguments, extra_headers=headers, extra_body=fields))
        return raw.headers, self.wait(raw.parse())

    def pieces(self, stream):
        """The text of a stream, as it comes."""
        while (event := self.wait(anext(stream, None)) if self._loop else next(stream, None)) is not None:
            if getattr(event, "choices", None):
                piece = event.choices[0].delta.content
            elif getattr(event, "type", None) == "content_block_delta":
                piece = getattr(event.delta, "text", None)
            else:
                piece = event.delta if getattr(event, "type", None) == "response.output_text.delta" else None
            if piece:
                yield piece

    def ask(self, question=QUESTION, api="chat", stream=False, **options):
        headers, reply = self.open(question, api, stream, **options)
        if stream:
            return Said("".join(self.pieces(reply)), headers)
        if api == "chat":
            return Said(reply.choices[0].message.content, headers)
        return Said(reply.output_text if api == "responses" else reply.content[0].text, headers)

    def embed(self, inputs, **options):
        return self.wait(self.client("embeddings").embeddings.create(model="embedder", input=inputs, **options))

    def close(self):
        while self._clients:
            self.wait(self._clients.popitem()[1].close())
        if self._loop and not self._loop.is_closed():
            self.wait(self._loop.shutdown_asyncgens())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
        (self.proxy or self.cache).close()
