"""The manual gives one rule for all front ends, so they decide alike on a table of requests."""

from typing import NamedTuple

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from askonce import Cache
from askonce.integrations.langchain import AskonceCache
from tests.released import stored_requests as shapes
from tests.released.support import QUESTION, REWORDED, Wrapped, call_tool, isolated, outcome, post, user, with_mcp

ANY, ANSWER = None, "Open the settings and follow the steps there."
APIS = ("chat", "responses", "messages")
SUPPORT, TRANSLATE = "You are the help desk of a web shop.", "Translate the user's text into French."
FIND = ("find_page", "Find a page of the help centre.")
TRANSLATE_TOOL = ("translate", "Translate a page of the help centre into another language.")
CODE = "\n```python\ndef total(prices):\n    return sum(prices) + 1\n```"


class Ask(NamedTuple):
    question: str
    system: str | None = None
    tool: tuple[str, str] | None = None  # its name and description
    history: str | None = None  # an earlier user turn
    temperature: float | None = None
    model: str = "m"

    @property
    def function(self):
        return {"name": self.tool[0], "description": self.tool[1], "parameters": shapes.SCHEMA}

    @property
    def earlier(self):
        return [user(self.history), {"role": "assistant", "content": "I see."}] if self.history else []

    @property
    def turns(self):
        system = [{"role": "system", "content": self.system}] if self.system else []
        return [*system, *self.earlier, user(self.question)]

    @property
    def options(self):
        tools = self.tool and [{"type": "function", "function": self.function}]
        return given(temperature=self.temperature, tools=tools)

    @property
    def params(self):
        return self.options | given(system=self.system, history=self.earlier or None)

    def request(self, api, model):
        turns, usual = [*self.earlier, user(self.question)], given(model=model, temperature=self.temperature)
        if api == "chat":
            return shapes.chat(*self.turns, model=model, **self.options)
        if api == "responses":
            tools = self.tool and [{"type": "function", **self.function}]
            return shapes.responses(turns, **usual, **given(instructions=self.system, tools=tools))
        tools = self.tool and [{"name": self.tool[0], "description": self.tool[1], "input_schema": shapes.SCHEMA}]
        return shapes.messages(*turns, **usual, **given(system=self.system, tools=tools))


def given(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def reworded(**context):
    return Ask(QUESTION, **context), Ask(REWORDED, **context)


# The decision on the second request, once the first has been answered. ANY is left to the rules of matching.
TABLE = {
    "a repeat": ("exact", Ask(QUESTION), Ask(QUESTION)),
    "another form": ("semantic", Ask(QUESTION), Ask("how do i reset my password")),
    "a rewording": (ANY, *reworded()),
    "another object": ("miss", Ask(QUESTION), Ask("How do I reset my router?")),
    "another number": ("miss", Ask("Can I take 2 tablets?"), Ask("Can I take 3 tablets?")),
    "another action": ("miss", Ask("Cancel my subscription"), Ask("Pause my subscription")),
    "the other direction": ("miss", Ask("Flights to Rome from Oslo"), Ask("Flights from Rome to Oslo")),
    "other code": ("miss", Ask(f"Explain this code{CODE}"), Ask(f"Explain this code{CODE.replace('1', '2')}")),
    "another model": ("miss", Ask(QUESTION), Ask(QUESTION, model="other")),
    "another temperature": ("miss", Ask(QUESTION, temperature=0), Ask(QUESTION, temperature=1)),
    "the same system text": (ANY, *reworded(system=SUPPORT)),
    "another system text": ("miss", Ask(QUESTION, system=SUPPORT), Ask(QUESTION, system="You work at a bank.")),
    "the same history": (ANY, *reworded(history="I use the app.")),
    "another history": (ANY, Ask(QUESTION, history="I use the app."), Ask(QUESTION, history="I use the site.")),
    "the same tool": (ANY, *reworded(tool=FIND)),
    "another tool": ("miss", Ask(QUESTION, tool=FIND), Ask(QUESTION, tool=("find_order", "Find an order."))),
    "the present moment": ("miss", Ask("What is the price of gold today?"), Ask("What's the price of gold today?")),
    "randomness": ("miss", Ask("Tell me a random fact."), Ask("tell me a random fact")),
    "a verbatim task in the question": (ANY, Ask("Proofread: it's here."), Ask("Proofread: it is here.")),
    "a verbatim task in the system text, repeated": ("exact", *[Ask(QUESTION, system=TRANSLATE)] * 2),
    "a verbatim task in the system text, reworded": (ANY, *reworded(system=TRANSLATE)),
    "a tool that translates": (ANY, *reworded(tool=TRANSLATE_TOOL)),
}


class StandIn(BaseChatModel):
    model: str

    @property
    def _llm_type(self):
        return "stand-in"

    @property
    def _identifying_params(self):
        return {"model": self.model}

    def _generate(self, messages, stop=None, run_manager=None, **options):
        message = AIMessage(ANSWER, response_metadata={"finish_reason": "stop"})
        return ChatResult(generations=[ChatGeneration(message=message)])


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with isolated(tmp_path_factory.mktemp("front-ends")) as folder:
        cache = Cache(folder / "store")
    with cache:
        yield cache


@pytest.fixture(scope="module")
def front_ends(local, upstream, server, http):
    """Each asks under a model name, stores the answer on a miss, and returns its decision."""
    wrapped = Wrapped(local, upstream.url)

    def library(ask, model):
        found = local.fetch(model, ask.question, lambda: ANSWER, ask.params)
        return found.kind if found.hit else "miss"

    def mcp(ask, model):
        async def use(client):
            key = {"model": model, "prompt": ask.question, "params": ask.params}
            found = await call_tool(client, "cache_lookup", **key)
            if not found["hit"]:
                await call_tool(client, "cache_set", **key, response=ANSWER)
            return found["kind"] if found["hit"] else "miss"

        return with_mcp(server, use)

    def langchain(ask, model):
        before = local.stats()
        StandIn(model=model, cache=AskonceCache(local)).invoke(ask.turns, **ask.options)
        after = local.stats()
        if after.hits == before.hits:
            return "miss"
        return "exact" if after.exact_hits > before.exact_hits else "semantic"

    ways = {"library": library, "MCP": mcp, "LangChain": langchain}
    for api in APIS:
        ways[f"wrap {api}"] = lambda ask, model, api=api: outcome(wrapped.post(*ask.request(api, model)))
        ways[f"proxy {api}"] = lambda ask, model, api=api: outcome(
            post(http, *ask.request(api, model)).raise_for_status()
        )
    yield ways
    wrapped.close()


@pytest.mark.parametrize("row", TABLE)
def test_every_front_end_decides_alike(front_ends, upstream, monkeypatch, row):
    monkeypatch.setattr(upstream, "answer", lambda question: ANSWER)
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    expected, first, second = TABLE[row]

    def decisions(ask):
        return {way: decide(ask, f"{ask.model}: {row}: {way}") for way, decide in front_ends.items()}

    assert decisions(first) == dict.fromkeys(front_ends, "miss")
    decided = decisions(second)
    assert decided == dict.fromkeys(front_ends, expected or decided["library"])
