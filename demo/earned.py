"""A far rewording hits once the answers to a few others have agreed. No setting asks for it."""

import tempfile

import askonce

EARLIER = {
    "How do I cancel my subscription?": "Open Settings, choose Billing and click Cancel subscription.",
    "What are the steps for ending a subscription?": "Go to Settings, then Billing, and click Cancel subscription.",
    "Where can I stop my subscription?": "In Settings, open Billing and click Cancel subscription.",
}
LATER = "I'd like to terminate my subscription, how is that done?"


def run() -> None:
    print("A help desk is asked one thing in many ways, and its answers agree")
    with tempfile.TemporaryDirectory(prefix="askonce-demo-") as folder, askonce.Cache(folder) as cache:
        for question, answer in EARLIER.items():
            if (found := cache.lookup("demo-model", question)).hit:
                raise RuntimeError(f"{question!r} should miss ({found.reason})")
            cache.set("demo-model", question, answer)
            print(f"  {'miss':12}{question} -> {answer}", flush=True)
        if not (found := cache.lookup("demo-model", LATER)).group_size or not found.hit:
            raise RuntimeError(f"{LATER!r} should be an earned hit ({found.reason})")
        print(f"  {'earned hit':12}{LATER} -> {found.response}\n{'':14}{found.reason}")
