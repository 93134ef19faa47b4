"""A batch job that can be run again for free, after a crash or with more rows.

    python examples/batch_job.py   # asks the provider about each row
    python examples/batch_job.py   # asks nothing

The rows differ by a word, a number or an order, and each gets its own answer. Answers are kept for a day; for longer,
give `wrap` a `ttl` in seconds.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from openai import OpenAI

import askonce

MODEL = "gpt-5-mini"
ROWS = [
    "The parcel arrived on time.",
    "The parcel never arrived on time.",
    "We have refunded 15 euros.",
    "We have refunded 50 euros.",
    "The flight goes from Paris to Rome.",
    "The flight goes from Rome to Paris.",
]


def translate(client: OpenAI, row: str) -> tuple[str | None, bool]:
    """The translation, and whether it came from the cache."""
    response = client.chat.completions.with_raw_response.create(
        model=MODEL, messages=[{"role": "user", "content": f"Translate into German: {row}"}]
    )
    hit = response.headers.get("cache-status", "").startswith("askonce; hit")
    return response.parse().choices[0].message.content, hit


if __name__ == "__main__":
    hits = 0
    with askonce.wrap(OpenAI()) as client, ThreadPoolExecutor(max_workers=2) as pool:
        for row, (translation, hit) in zip(ROWS, pool.map(partial(translate, client), ROWS), strict=True):
            print(f"{'hit' if hit else 'miss':5}{row} -> {translation}")
            hits += hit
    print(f"{len(ROWS)} rows: {hits} from the cache, {len(ROWS) - hits} from the provider")
