"""Input cost with breakpoint placement and the fan-out gate, against the same requests unmarked. Simulated."""

import random
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import anthropic

import askonce
from bench import report
from bench.simulated_anthropic import CHARACTERS_A_TOKEN, SimulatedAnthropic, cost
from demo.provider import Json

MODEL, SECONDS_APART, FIRST_TOKEN = "claude-sonnet-4-5", 20, 0.5

Text = Callable[[int], str]  # new text of so many tokens
Workload = Callable[[Text], Iterator[list[Json]]]  # batches; the requests of one are sent together


def _says(role: str, *blocks: str | Json) -> Json:
    return {"role": role, "content": [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]}


def agent_loop(text: Text) -> Iterator[list[Json]]:
    tools = [{"name": f"tool{n}", "description": text(200), "input_schema": {"type": "object"}} for n in range(10)]
    system, turns = text(3000), [_says("user", text(200))]
    for turn in range(30):
        yield [{"tools": tools, "system": system, "messages": turns}]
        call = {"type": "tool_use", "id": f"call{turn}", "name": "tool0", "input": {"query": text(20)}}
        result = {"type": "tool_result", "tool_use_id": f"call{turn}", "content": text(600)}
        turns = [*turns, _says("assistant", text(80), call), _says("user", result)]


def agent_loop_with_note(text: Text) -> Iterator[list[Json]]:
    for (body,) in agent_loop(text):
        *earlier, last = body["messages"]
        yield [body | {"messages": [*earlier, _says("user", *last["content"], text(50))]}]


def shared_system(text: Text) -> Iterator[list[Json]]:
    system = text(4000)
    return ([{"system": system, "messages": [_says("user", text(150))]}] for _ in range(100))


def fan_out(text: Text) -> Iterator[list[Json]]:
    system, document = text(500), text(8000)
    yield [{"system": system, "messages": [_says("user", document, text(150))]} for _ in range(20)]


def one_off(text: Text) -> Iterator[list[Json]]:
    system = text(200)
    return ([{"system": system, "messages": [_says("user", text(3000))]}] for _ in range(100))


WORKLOADS: list[tuple[str, str, Workload, float]] = [
    ("30-turn agent loop", "2,000 tools, 3,000 system, 200 task, 700 more a turn", agent_loop, 0.25),
    ("The same, ending in a note", "and a last block of 50 that the next turn drops", agent_loop_with_note, 0.25),
    ("100 with one system prompt", "4,000 system, 150 question", shared_system, 0.25),
    ("20-way fan-out", "500 system, 8,000 document, 150 question", fan_out, 0.25),
    ("100 one-off prompts", "200 shared system, 3,000 of their own", one_off, 1.02),
]


def input_cost(workload: Workload, **settings: bool) -> float:
    chance, now, total = random.Random(0), 1_800_000_000.0, 0.0
    batches = list(workload(lambda tokens: chance.randbytes(int(tokens * CHARACTERS_A_TOKEN / 2)).hex()))
    with (
        tempfile.TemporaryDirectory() as store,
        SimulatedAnthropic(lambda: now, FIRST_TOKEN if len(batches[0]) > 1 else 0) as provider,
        askonce.Cache(store, embedder=None, clock=lambda: now, **settings) as cache,
        askonce.wrap(anthropic.Anthropic(base_url=provider.url, api_key="loopback", max_retries=0), cache) as client,
        ThreadPoolExecutor(len(batches[0])) as pool,
    ):

        def send(body: Json) -> float:
            reply = client.messages.create(model=MODEL, max_tokens=100, extra_headers={"X-Askonce-Skip": "1"}, **body)
            return cost(reply.usage.model_dump())

        for batch in batches:
            total += sum(pool.map(send, batch))
            now += SECONDS_APART
        if len(provider.requests) != sum(map(len, batches)):
            raise RuntimeError("a request did not reach the provider")
    return total


def run() -> None:
    rows = []
    for name, sizes, workload, most in WORKLOADS:
        ratio = input_cost(workload, breakpoints=True, fan_out=True) / input_cost(workload)
        rows.append([name, sizes, f"{ratio:.1%}, at most {most:.0%}", report.verdict(ratio <= most)])
    ungated = input_cost(fan_out, breakpoints=True) / input_cost(fan_out)
    rows.append(["The fan-out without the gate", "breakpoints only", f"{ungated:.1%}", ""])
    report.table(
        f"Input cost on a simulated provider ({MODEL}, {SECONDS_APART} s between requests, response caching off)",
        ["Traffic", "Tokens", "Cost against unmarked", "Target"],
        rows,
    )
