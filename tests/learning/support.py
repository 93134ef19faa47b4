import zlib

import numpy as np

from askonce.core.keys import ALL_OWNERS
from askonce.engine import groups
from tests.gateway.support import KEY, PATHS, Said, body_of, until, user
from tests.support import fake_verifier

NO_STORE = {"cache-control": "no-store"}
ANOTHER_KEY, THIRD_KEY = "sk-test-second-0123456789", "sk-test-third-0123456789"
RESET = "Open Settings, choose Security and follow the reset link."
OTHER = "Parcels leave the warehouse within two working days."


def fill(cache, prompts, answer):
    for prompt in prompts:
        cache.set("m", prompt, answer)
    settle(cache)


def failing():
    raise ConnectionError("the model is down")


# A help desk. Each matter has a verb, and each of its questions rewords the others freely.
FRAMES = (
    "What is the usual correct way for a customer to {} a plan?",
    "Tell me the exact steps needed to {} a plan",
    "Is there a web page where ordinary people {} a plan?",
    "Looking for clear written guidance on how to {} a plan",
    "Which menu option lets paying subscribers {} a plan?",
    "Explain the standard procedure used to {} a plan",
    "Describe the normal process that members follow to {} a plan",
    "Show the simplest available method to {} a plan",
)
CANCEL = "Open Billing and choose End to cancel the plan."
CHANGED = "Write to the accounts team, who cancel the plan for you."
PAUSE = "Open Billing and choose Hold to pause the plan."
_OPENINGS = "Sure Gladly Certainly Right Well Naturally Absolutely Easy".split()
_CLOSINGS = "simple quick painless straightforward brief effortless routine handy".split()


def asks(number, verb="cancel"):
    return FRAMES[number].format(verb)


def gist(answer):
    """What an answer of the desk's model says, without the words around it."""
    return answer.partition("! ")[2].rpartition(" It is ")[0] or answer


def same_gist(one, other):
    return gist(one) == gist(other)


def by_verb(texts):
    """An embedder under which texts with one verb have a cosine of about 0.8: far for a pair, and close for a group.

    A question with two verbs lies between their groups.
    """
    (text,) = texts
    vector = np.random.default_rng(zlib.crc32(text.encode())).normal(size=384)
    vector[:5] = 0
    verbs = [2.0 * (verb in text.lower()) for verb in ("cancel", "pause", "renew", "upgrade", "accounts team")]
    return [vector / np.linalg.norm(vector) + np.pad(verbs, (0, 379))]


class Desk:
    """A proxy in front of a model that words each answer anew. `says` is the gist of its answers from now on."""

    def __init__(self, serve, provider, **settings):
        self.says, self._serve, self._provider = CANCEL, serve, provider
        self._settings = {"embedder": by_verb, "judge": same_gist, "audit_rate": 0, "seed": 1} | settings
        provider.answer = self._answer
        self._start()

    def restart(self, **settings):
        self.proxy.close()
        self._settings |= settings
        self._start()

    def ask(self, question, key=KEY, system=None, headers=None, **fields):
        """It returns once the answer is stored and compared."""
        turns = [*([{"role": "system", "content": system}] if system else []), user(question)]
        headers = {"authorization": f"Bearer {key}"} | (headers or {})
        reply = self.proxy.http.post(PATHS["chat"], json=body_of(question=turns, **fields), headers=headers)
        until(lambda: not self.engine.flights.active and not len(self.engine.workers.audits))
        settle(self.cache)
        return Said(reply.raise_for_status().json()["choices"][0]["message"]["content"], reply.headers)

    def would_hit(self, question, **options):
        """Without storing anything."""
        return self.ask(question, **options | {"headers": options.get("headers", {}) | NO_STORE}).hit

    def warm(self, count=3, verb="cancel", **options):
        said = [self.ask(asks(number, verb), **options) for number in range(count)]
        assert not any(each.hit for each in said)
        return [each.text for each in said]

    def id_of(self, question):
        (id,) = [each.entry.id for each in self.cache.entries(namespace="*") if each.entry.question == question]
        return id

    def sizes(self):
        return [group.size for group in self.engine.store.groups(ALL_OWNERS, self.engine.clock()) if group.size > 1]

    def _start(self):
        given = {name: value for name, value in self._settings.items() if value is not None}
        self.proxy = self._serve(models=True, **given)
        self.cache = fake_verifier(self.proxy.cache)
        self.engine = self.cache.internal.engine

    def _answer(self, question):
        closing, opening = divmod(len(self._provider.requests), len(_OPENINGS))
        if not isinstance(self.says, str):
            return self.says(question)
        return f"{_OPENINGS[opening]}! {self.says} It is {_CLOSINGS[closing % len(_CLOSINGS)]}."


def settle(cache):
    """Wait until every stored answer has been compared with its neighbours'."""
    engine = cache.internal.engine
    until(lambda: groups.catch_up(engine) or not engine.store.has_backlog(groups.BACKLOG))
