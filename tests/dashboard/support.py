from urllib.parse import urlencode

from tests.gateway.support import PATHS, QUESTION, REWORDED, Said, body_of, until
from tests.learning.support import OTHER, RESET
from tests.support import fake_verifier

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


CANCELLING = [
    "How do I cancel my subscription?",
    "How can I end my subscription plan?",
    "What is the way to cancel a <b>subscription</b>?",
    "Where do I go to stop the subscription?",
    "How is a subscription terminated?",
]
REFUNDS = ["How long do I have to ask for a refund?", "What is the deadline for refund requests?"]
CANCEL = "Open <i>Billing</i> and choose the red button"
MENDED = "Write to the billing team, who close it the same day."
FAR = "Which steps does cancelling the subscription take?"


def with_groups(serve, provider, **settings):
    """A proxy whose traffic has made a settled group and a growing one. No two answers have one text."""
    endings = {question: "." + "!" * index for index, question in enumerate([*CANCELLING, *REFUNDS])}
    provider.answer = lambda question: (OLD[:-1] if question in REFUNDS else CANCEL) + endings.get(question, "")
    proxy = serve(models=True, judge=lambda one, other: one[:20] == other[:20], **settings)
    until(lambda: proxy.http.get("/readyz").status_code == 200, 120)
    # Until all are stored, none is served another's answer.
    fake_verifier(proxy.cache, 0)
    for count, question in enumerate([*REFUNDS, *CANCELLING], 1):
        assert not ask(proxy, question)
        until(lambda count=count: proxy.cache.stats().entries == count)
    until(lambda: sizes(proxy) == [len(CANCELLING), len(REFUNDS)], 30)
    fake_verifier(proxy.cache)
    return proxy


def listed_groups(proxy, **params):
    return proxy.http.get(f"{API}/groups", params=params).json()["groups"]


def sizes(proxy):
    return [group["size"] for group in listed_groups(proxy)]
