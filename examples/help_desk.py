"""A help desk that pays once for a common question, and keeps each customer's answers apart.

    python examples/help_desk.py

Answers are kept for a day, so a second run is all hits.
"""

from openai import OpenAI

import askonce

MODEL = "gpt-5-mini"
INSTRUCTIONS = "You are the help desk of an online bank. Answer in one sentence."
ACCOUNTS = {"maria": "Maria Lopez, on the Premium plan", "tom": "Tom Baker, on the Basic plan"}
# Each question comes from a customer who is signed in, or from a visitor (None).
QUESTIONS = [
    (None, "How do I reset my password?"),
    (None, "How do I reset my password?"),  # a repeat
    (None, "How can I reset my password?"),  # a close rewording
    (None, "How do I move money from savings to checking?"),
    (None, "How do I move money from checking to savings?"),  # a look-alike, which needs its own answer
    ("maria", "Which plan am I on?"),
    ("tom", "Which plan am I on?"),  # the same words from another customer
    ("maria", "Which plan am I on?"),
]


def ask(client: OpenAI, customer: str | None, question: str) -> None:
    system = f"{INSTRUCTIONS} The customer is {ACCOUNTS[customer]}." if customer else INSTRUCTIONS
    # The raw response is needed only to read the cache's headers.
    response = client.chat.completions.with_raw_response.create(
        model=MODEL,
        messages=[{"role": "system", "content": system}, {"role": "user", "content": question}],
        user=customer or "visitor",  # Requests share answers only with those of the same user.
    )
    outcome = "hit" if response.headers.get("cache-status", "").startswith("askonce; hit") else "miss"
    print(f"{outcome:5}{customer or 'visitor'}: {question} -> {response.parse().choices[0].message.content}")
    print(f"     ({response.headers.get('x-askonce-reason')})")


if __name__ == "__main__":
    with askonce.Cache() as cache, askonce.wrap(OpenAI(), cache) as client:
        # This waits for the models, which a first run downloads. Until they are there, only repeats hit.
        cache.explain("Are the models loaded?", "Have the models been loaded?")
        for customer, question in QUESTIONS:
            ask(client, customer, question)
