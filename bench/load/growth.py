"""How the work on one request grows with its size, from reading it to storing and grouping its answer."""

import tempfile
import time
from collections.abc import Callable
from itertools import count

from askonce import Cache
from bench import report

LENGTH, FACTOR, MOST = 390_000, 10, 20
_ANSWER = "A refund takes five working days, and goes back to your card."
_QUESTIONS = ("How long does a refund take?", "How long will a refund take?")
_IN_CONTEXT = "Context:\n{text}x\n\nQuestion: {question}"
_serials = count()

# By name: the piece that is repeated, the prompt and the answer.
SHAPES = {
    "questions and answers as context": ("Question: what is item {}? Answer: it is a part. ", _IN_CONTEXT, _ANSWER),
    "numbered passages": ("[{}] The parcel left the depot.\n", _IN_CONTEXT, _ANSWER),
    "code": ("total = add(total, {})\n", "{question}\n```python\n{text}```", _ANSWER),
    "a run of dots": (".", "{question} {text}x", _ANSWER),
    "a run of stars after a label": ("*", "Context:\nA fact.\nAnswer{text}x\n\nQuestion: {question}", _ANSWER),
    "a long answer": ("Anna paid invoice {} in full. ", "{question}", _ANSWER + " {text}{question}"),
}


def run() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder, Cache(folder, embedder=embed) as cache:
        for shape in SHAPES:
            _, small, large = (_seconds(calls(cache, shape, each)) for each in (100, LENGTH // FACTOR, LENGTH))
            target = [f"{large / small:.1f}x, at most {MOST}x", report.verdict(large <= MOST * small)]
            rows.append([shape, report.duration(large), report.duration(small), *target])
    sizes = [f"{length:,} characters" for length in (LENGTH, LENGTH // FACTOR)]
    report.table("Growth, in processor time for two similar calls", ["", *sizes, "Target", ""], rows)


def embed(texts: list[str]) -> list[list[float]]:
    """All texts are near each other, so that every check runs; and the model's fixed cost hides no growth."""
    return [[1.0, 0.0] for _ in texts]


def calls(cache: Cache, shape: str, length: int) -> Callable[[], None]:
    piece, *forms = SHAPES[shape]
    text, model = "".join(map(piece.format, range(length // len(piece))))[:length], f"model-{next(_serials)}"
    asked = [[form.format(text=text, question=question) for form in forms] for question in _QUESTIONS]

    def ask() -> None:
        for prompt, answer in asked:
            cache.get_or_compute(model, prompt, answer.__str__)
        cache.lookup(model, "Is there more?")  # which first compares the answers

    return ask


def _seconds(work: Callable[[], None]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began
