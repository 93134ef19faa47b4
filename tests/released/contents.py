"""What write_fixtures.py puts in a store, and how it and the tests read it back.

Each manifest holds the requests that were sent, so a change here reaches only the fixtures of a later release.
"""

import json

from tests.released import stored_requests as shapes
from tests.released.stored_requests import Request, chat, embeddings, messages, responses
from tests.released.support import user

ENCRYPTION_KEY = "0123456789abcdef" * 4
SYSTEM = {"role": "system", "content": shapes.SYSTEM}
PASSAGES = "Context:\nRefunds are given within a month of purchase.\n\nParcels leave our warehouse each weekday."
EARLIER = [user("Do you sell stamps?"), {"role": "assistant", "content": "Yes, every branch sells stamps."}]

# The provider's answer to a user text that ends in each question.
ANSWERS = {
    "How do I reset my password?": "Open the settings, choose security and follow the link that we send.",
    "How do I send a letter?": "Put a stamp on the envelope and drop it in a postbox.",
    "How should I pack glass?": "Wrap each piece in paper and fill the gaps in the box.",
    "What does a tracking number look like?": "It is a short code of letters and digits on the receipt.",
    "What goes on an address label?": "The name, the street, the town and the postcode go on it.",
    "What is a customs form for?": "It tells the border what a parcel holds and what that is worth.",
    "What colour is this label?": "The label is a plain shade of green.",
    "Was kostet ein Paket nach Köln?": "Der Preis hängt von Größe und Gewicht ab.",
    "Do you sell gift cards?": "Yes, gift cards are sold in every branch.",
    "How long do I have to get a refund?": "Refunds are given within a month of purchase.",
    "When do parcels leave?": "Parcels leave our warehouse each weekday.",
    "How do I redirect a parcel?": "Hello Ingrid, open the delivery page and choose another address.",
    "How do I insure a parcel?": "Hello Ingrid, choose the extra cover when you buy the postage.",
}


def answer(text):
    return next(said for question, said in ANSWERS.items() if text.endswith(question))


def _greeting(name, question, line, **fields):
    return chat({"role": "system", "content": f"{shapes.SYSTEM} {line.format(name=name)}"}, user(question), **fields)


def _with_variable(name):
    hints = {"variables": {"name": name}, "shared": True}
    return _greeting(name, "How do I redirect a parcel?", "You are talking to {name}.", askonce=hints)


def _with_template(name):
    return _greeting(name, "How do I insure a parcel?", TEMPLATE)


def _in_scope(passages):
    hints = {"question": "When do parcels leave?", "scope": "handbook-1"}
    return chat(SYSTEM, user(f"{passages}\n\nQuestion: When do parcels leave?"), askonce=hints)


def _gemini(method, question):
    body = {"contents": [{"role": "user", "parts": [{"text": question}]}]}
    return Request(f"/u/google/v1beta/models/stand-in:{method}", body, {})


TEMPLATE = "The customer is {name}."
_PASSWORD, _LETTER, _GLASS = "How do I reset my password?", "How do I send a letter?", "How should I pack glass?"
_TRACKING = user("What does a tracking number look like?")
_IMAGE = {"type": "image_url", "image_url": {"url": shapes.PIXEL_URL}}

# By the first format that could store them.
REQUESTS = {
    1: {
        "chat": chat(user(_PASSWORD)),
        "chat, stream": chat(user(_LETTER), stream=True, stream_options={"include_usage": True}),
        "chat, tools": chat(SYSTEM, _TRACKING, tools=[shapes.CHAT_TOOL]),
        "chat, image": chat(user([_IMAGE, {"type": "text", "text": "What colour is this label?"}])),
        "chat, end user": chat(user("What is a customs form for?"), user="customer-17"),
        "chat, namespace, tags and sample": chat(
            user("Was kostet ein Paket nach Köln?"),
            headers={"x-askonce-namespace": "support", "x-askonce-tags": "prices, german", "x-askonce-sample": "2"},
        ),
        "chat, earlier turns": chat(SYSTEM, *EARLIER, user("Do you sell gift cards?")),
        "chat, passages": chat(SYSTEM, user(f"{PASSAGES}\n\nQuestion: How long do I have to get a refund?")),
        "responses": responses(_PASSWORD, instructions=shapes.SYSTEM),
        "responses, stream": responses(_LETTER, stream=True),
        "messages": messages(_TRACKING, system=shapes.SYSTEM, tools=[shapes.MESSAGES_TOOL]),
        "messages, stream": messages(*EARLIER, user(_LETTER), stream=True),
        "embeddings": embeddings(["a parcel", "a letter"]),
    },
    2: {
        "chat, metadata": chat(user("What goes on an address label?"), metadata={"tenant": "north", "trace_id": "a1"}),
        "chat, scope": _in_scope(PASSAGES),
        "chat, variables": _with_variable("Ingrid"),
        "chat, variables by template": _with_template("Ingrid"),
        "completions": Request("/v1/completions", {"model": "stand-in", "prompt": _GLASS}, {}),
        "azure": chat(user(_GLASS))._replace(
            route="/u/azure/openai/deployments/stand-in/chat/completions?api-version=2024-10-21"
        ),
        "gemini": _gemini("generateContent", _GLASS),
        "gemini, stream": _gemini("streamGenerateContent?alt=sse", _LETTER),
    },
}
# Only recordings hold it: for a live store the proxy would ask the upstream, which is gone, for the model's digest.
OLLAMA = Request("/u/local/api/chat", {"model": "stand-in", "messages": [user(_GLASS)], "stream": False}, {})

# Never stored themselves. The application has declared that the way they differ from a stored one does not count.
VARIANTS = {
    "another name": _with_variable("Tobias"),
    "another name by template": _with_template("Tobias"),
    "other passages in the scope": _in_scope("Context:\nParcels leave our warehouse each weekday."),
}

FILES = {
    "auth.py": "def login(name):\n    return name\n\n\ndef logout():\n    return None\n",
    "notes/style.md": "Write short sentences.\n",
}
EDITED = {"auth.py": "def login(name):\n    return name.strip()\n\n\ndef logout():\n    return False\n"}


def put_files(project, files):
    for name, text in files.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_bytes(text.encode())


def settings(format, upstream):
    """The settings that are in a key. All upstreams are one address on loopback."""
    found = {"openai_upstream": f"{upstream}/v1", "anthropic_upstream": upstream}
    if format >= 2:
        apis = {"azure": "azure", "google": "gemini", "local": "ollama"}
        found["upstreams"] = {name: {"api": api, "url": upstream} for name, api in apis.items()}
        found["variables"] = [TEMPLATE]
    return found


def said(reply):
    """The text or the vectors in a reply of any API, streamed or not."""
    streamed = reply.headers["content-type"].startswith("text/event-stream")
    if "/u/google/" in reply.url.path:
        lines = [line[5:] for line in reply.text.splitlines() if line.startswith("data:")] if streamed else [reply.text]
        parts = (part for line in lines for part in json.loads(line)["candidates"][0]["content"]["parts"])
        return "".join(part["text"] for part in parts)
    if "/u/local/" in reply.url.path:
        return reply.json()["message"]["content"]
    return reply.json()["choices"][0]["text"] if reply.url.path == "/v1/completions" else shapes.said(reply)


_ENTRY = "id namespace model prompt response params tags created_at hit_count ttl stale_while_revalidate tokens"
_COUNTERS = "entries edges hits exact_hits semantic_hits misses sets tokens_served"
_REVIEW = "id outcome stored asked answer"


def _fields(result, names):
    return {name: getattr(result, name) for name in names.split()}


def entries(cache):
    """Every entry of an operator's cache, with its parents. Reading them counts no hit."""
    found = []
    for each in cache.entries(namespace="*", limit=1000):
        related = cache.related(each.entry.id, "derived-from", namespace="*") if not each.withheld else []
        parents = sorted(other.entry.id for other in related if other.direction == "parent")
        found.append(_fields(each.entry, _ENTRY) | {"parents": parents, "served": not each.withheld})
    return sorted(found, key=lambda entry: (entry["id"], entry["response"]))


def counters(cache):
    return _fields(cache.stats(namespace="*"), _COUNTERS)


def reviews(cache):
    return sorted((_fields(each, _REVIEW) for each in cache.reviews(namespace="*")), key=lambda review: review["id"])
