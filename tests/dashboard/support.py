from urllib.parse import urlencode

from tests.gateway.support import PATHS, QUESTION, REWORDED, Said, body_of, until
from tests.learning.support import OTHER, RESET

API = "/dashboard/api"
OLD, NEW = "You can ask for a refund within 30 days.", "You can ask for a refund within 14 days."


class Site:
    """A running server as one test sees it: its namespace, and a page of the browser."""

    def __init__(self, proxy, provider, clock, page, namespace):
        self.proxy, self.provider, self.clock, self.page, self.namespace = proxy, provider, clock, page, namespace
        self.cache, provider.answer = proxy.cache, lambda question: RESET

    def open(self, name, **params):
        self.page.goto("about:blank")
        self.page.goto(f"{self.proxy.url}/#{name}?{urlencode({'namespace': self.namespace, **params})}")

    def set(self, prompt, answer=RESET, model="m", **options):
        return self.cache.set(model, prompt, answer, namespace=self.namespace, **options).id

    def lookup(self, prompt):
        return self.cache.lookup("m", prompt, namespace=self.namespace)

    def audit(self, prompt, fresh):
        """The fresh answer expires, since deleting it would take the review's text along."""
        self.cache.fetch("m", prompt, lambda: fresh, profile="audited", namespace=self.namespace, ttl=1)
        self.clock.advance(2)

    def ask(self, question, headers=None, **fields):
        """Through the proxy. What it stores is there on return."""
        headers = {"x-askonce-namespace": self.namespace, **(headers or {})}
        reply = self.proxy.http.post(PATHS["chat"], json=body_of("chat", question, **fields), headers=headers)
        if "stored" in reply.headers["cache-status"]:
            until(lambda: self.cache.entry(reply.headers["x-askonce-entry"], namespace=self.namespace))
        return Said(reply.json()["choices"][0]["message"]["content"], reply.headers)


def ask(proxy, question, **fields):
    """Whether it was a hit."""
    reply = proxy.http.post(PATHS["chat"], json=body_of("chat", question, **fields))
    assert reply.status_code == 200
    return reply.headers["cache-status"].startswith("askonce; hit")


def with_a_hit(serve, **fields):
    """A proxy that has served one hit by meaning."""
    proxy = serve(models=True)
    until(lambda: proxy.http.get("/readyz").status_code == 200, 120)
    assert not ask(proxy, QUESTION, **fields)
    until(lambda: proxy.cache.stats().entries == 1)
    assert ask(proxy, REWORDED, **fields)
    return proxy


def with_shadow_traffic(serve, provider):
    """A proxy in shadow mode that would have served one right exact hit and one wrong hit by meaning."""
    provider.answer = lambda question: RESET if question == QUESTION else OTHER
    proxy = serve(models=True, mode="shadow")
    until(lambda: proxy.http.get("/readyz").status_code == 200, 120)
    ask(proxy, QUESTION, model="gpt-4o")
    until(lambda: proxy.cache.stats().entries == 1)
    ask(proxy, QUESTION, model="gpt-4o")
    until(lambda: proxy.cache.stats().shadow.exact.compared)
    ask(proxy, REWORDED, model="gpt-4o")
    until(lambda: proxy.cache.reviews("disagreed") and proxy.cache.stats().shadow.semantic.compared)
    return proxy


def family(cache):
    """The ids of an entry, its child, its grandchild and a stranger."""
    root = cache.set("m", "Summarise the billing module", "It sends invoices.").id
    child = cache.set("m", "List its risks", "Rounding.", derived_from=[root]).id
    grandchild = cache.set("m", "Draft a plan", "Use integers.", derived_from=[child]).id
    return root, child, grandchild, cache.set("m", "Name a colour", "Teal.", namespace="other").id
