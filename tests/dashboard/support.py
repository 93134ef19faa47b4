from tests.gateway.support import PATHS, QUESTION, REWORDED, body_of, until

API = "/dashboard/api"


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


def family(cache):
    """The ids of an entry, its child, its grandchild and a stranger."""
    root = cache.set("m", "Summarise the billing module", "It sends invoices.").id
    child = cache.set("m", "List its risks", "Rounding.", derived_from=[root]).id
    grandchild = cache.set("m", "Draft a plan", "Use integers.", derived_from=[child]).id
    return root, child, grandchild, cache.set("m", "Name a colour", "Teal.", namespace="other").id
