"""The proxy and the library behind one interface, in which a miss stores its own answer."""

from itertools import count
from typing import NamedTuple

from tests.gateway.support import user

NEW = "This is what the model says the second time."
TOOLS = [{"type": "function", "function": {"name": "block_card", "parameters": {"type": "object", "properties": {}}}}]

_models = (f"model-{number}" for number in count())


class Reply(NamedTuple):
    text: str
    hit: bool
    reason: str


class FrontEnd:
    """It asks a model of its own, so it sees nothing that other tests left in the store."""

    def __init__(self, cache):
        self.cache, self.model = cache, next(_models)

    def reuse(self, stored, answer, asked, **params):
        """What `asked` gets once `stored` was answered. `explain` must foretell it."""
        first = self.ask(stored, answer, **params)
        assert (first.text, first.hit) == (answer, False), first.reason
        second = self.ask(asked, NEW, **params)
        assert second.text == (answer if second.hit else NEW)
        explained = self.cache.explain(stored, asked, answer=answer, params=params)
        assert explained.hit == second.hit, (explained.reason, second.reason)
        return second


class Library(FrontEnd):
    def ask(self, question, answer, **params):
        found = self.cache.fetch(self.model, question, lambda: answer, params)
        return Reply(found.response, found.hit, found.reason)


class ThroughProxy(FrontEnd):
    def __init__(self, proxy, provider):
        super().__init__(proxy.cache)
        self._http, self._provider = proxy.http, provider

    def ask(self, question, answer, system=None, **fields):
        self._provider.answer = lambda _: answer
        messages = [{"role": "system", "content": system}] if system else []
        body = {"model": self.model, "messages": [*messages, user(question)], **fields}
        reply = self._http.post("/v1/chat/completions", json=body).raise_for_status()
        hit = reply.headers["cache-status"].startswith("askonce; hit")
        return Reply(reply.json()["choices"][0]["message"]["content"], hit, reply.headers["x-askonce-reason"])
