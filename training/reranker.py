"""Train the reranker's adapter to tell a note that answers a query from its neighbours, on a GPU if there is one."""

import argparse
import math
import random
import tomllib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from transformers import BertForSequenceClassification

from askonce.config import catalog
from askonce.models import model_files
from askonce.models.reranker import encode_pair
from askonce.models.tokenizer import Tokenizer
from askonce.search.query import Query, count_terms

DATA = Path(__file__).parent / "data"
_RANK, _QUERIES_PER_STEP, _NOTES_PER_QUERY, _NEIGHBOURS = 16, 12, 2, 4
_REWORDED_SHARE, _FAR_SHARE = 0.2, 0.05
_SMOOTHING = 0.01
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Note(NamedTuple):
    """A stored answer, with queries that it settles and queries that no note on its subject does."""

    question: str
    answer: str
    answered: tuple[str, ...]
    unanswered: tuple[str, ...]


class Lesson(NamedTuple):
    """A query, with the note that it was written for and that note's rivals, nearest first."""

    query: str
    answered: bool
    note: Note
    rivals: list[Note]


class Adapted(nn.Module):
    """A frozen linear layer plus the trainable update `up @ down`."""

    def __init__(self, frozen: nn.Linear) -> None:
        super().__init__()
        self.frozen = frozen.bfloat16()
        self.down = nn.Parameter(torch.randn(_RANK, frozen.in_features) / math.sqrt(frozen.in_features))
        self.up = nn.Parameter(torch.zeros(frozen.out_features, _RANK))

    def forward(self, source: Tensor) -> Tensor:
        return self.frozen(source) + source @ self.down.T @ self.up.T


def lessons(folder: Path) -> Iterator[Lesson]:
    for file in sorted(folder.glob("*.toml")):
        notes = [
            Note(each["question"], each["answer"], tuple(each["answered"]), tuple(each["unanswered"]))
            for each in tomllib.loads(file.read_text("utf-8"))["notes"]
        ]
        terms = {note: count_terms(f"{note.question} {note.answer}").keys() for note in notes}
        holders = Counter(term for each in terms.values() for term in each)
        for note in notes:
            for query in (*note.answered, *note.unanswered):
                asked = Query(query).terms.keys()
                shared = {each: sum(1 / holders[term] for term in sorted(asked & terms[each])) for each in notes}
                rivals = sorted((each for each in notes if each is not note), key=lambda each: -shared[each])
                yield Lesson(query, query not in note.unanswered, note, rivals[:_NEIGHBOURS])


def network(folder: Path) -> nn.Module:
    model = BertForSequenceClassification.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.Linear) and ".encoder." in name:
            model.set_submodule(name, Adapted(layer))
    types = model.bert.embeddings.token_type_embeddings.weight.repeat(2, 1)
    model.bert.embeddings.token_type_embeddings = nn.Embedding.from_pretrained(types, freeze=False)
    model.classifier.requires_grad_(True)
    # The base model is far surer of itself than this task allows.
    model.classifier.weight.data *= 0.4
    model.classifier.bias.data -= 1
    return model.to(DEVICE)


class Trainer:
    """A model with its tokenizer."""

    def __init__(self, base: model_files.ModelFiles) -> None:
        self.model, self._tokenizer = network(base.weights.parent), Tokenizer(base.tokenizer)
        self._encoded = cache(self._encode)

    def train(self, data: list[Lesson], held_out: list[Lesson], epochs: int, rate: float, seed: int) -> None:
        chance, steps = random.Random(seed), epochs * math.ceil(len(data) / _QUERIES_PER_STEP)
        trained = [each for each in self.model.parameters() if each.requires_grad]
        optimizer = torch.optim.AdamW(trained, rate, betas=(0.9, 0.98))
        pace = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / 30, 1, 1.5 * (1 - step / steps))
        )
        for epoch in range(epochs):
            shuffled = chance.sample(data, len(data))
            for start in range(0, len(data), _QUERIES_PER_STEP):
                batch = shuffled[start : start + _QUERIES_PER_STEP]
                logits = self._logits([(each.query, note) for each in batch for note in _drawn(each, data, chance)])
                _loss(logits, torch.tensor([each.answered for each in batch], device=DEVICE)).backward()
                torch.nn.utils.clip_grad_norm_(trained, 1.0)
                optimizer.step()
                optimizer.zero_grad()
                pace.step()
                if pace.last_epoch % 50 == 0:
                    print(f"step {pace.last_epoch} of {steps}", flush=True)
            print(f"epoch {epoch + 1}: {self.report(held_out)}", flush=True)

    @torch.no_grad()
    def report(self, asked: list[Lesson]) -> str:
        pairs = [(each.query, note) for each in asked for note in (each.note, *each.rivals[: _NOTES_PER_QUERY - 1])]
        size = _QUERIES_PER_STEP * _NOTES_PER_QUERY
        logits = torch.cat([self._logits(pairs[at : at + size]) for at in range(0, len(pairs), size)]).cpu()
        answered = torch.tensor([each.answered for each in asked])
        right, wrong = logits[answered, 0], torch.cat([logits[answered, 1:].amax(1), logits[~answered].amax(1)])
        limit = wrong.quantile(0.99)
        first = (logits[answered].argmax(1) == 0).float().mean()
        return (
            f"first {first:.1%}; above {limit:.2f}, 1% of wrong notes and {(right > limit).float().mean():.1%} of right"
        )

    def adapter(self) -> dict[str, Tensor]:
        """Under the names that `askonce.models.onnx_graph` merges."""
        trained = ((name, each) for name, each in self.model.named_parameters() if each.requires_grad)
        return {name.removeprefix("bert."): each.detach().half().cpu().contiguous() for name, each in trained}

    def _logits(self, pairs: list[tuple[str, Note]]) -> Tensor:
        encoded = [self._encoded(query, note.question, note.answer) for query, note in pairs]
        inputs = {
            name: nn.utils.rnn.pad_sequence([each[name] for each in encoded], batch_first=True).to(DEVICE)
            for name in encoded[0]
        }
        with torch.autocast(DEVICE, torch.bfloat16):
            logits = self.model(**inputs, attention_mask=inputs["input_ids"] != 0).logits
        return logits.float().view(-1, _NOTES_PER_QUERY)

    def _encode(self, text: str, prompt: str, response: str) -> dict[str, Any]:
        query = Query(text)
        encoded = encode_pair(self._tokenizer, query.plain, query.passage(prompt, response))
        return {name: torch.tensor(row) for name, row in encoded.items()}


def _drawn(lesson: Lesson, data: list[Lesson], chance: random.Random) -> list[Note]:
    """The lesson's own note comes first. A note is sometimes stored under another of its queries."""
    rival = chance.choice(lesson.rivals[:1] + lesson.rivals)
    if chance.random() < _FAR_SHARE and (far := chance.choice(data).note) is not lesson.note:
        rival = far
    return [
        note._replace(question=chance.choice(note.answered)) if chance.random() < _REWORDED_SHARE else note
        for note in (lesson.note, rival)
    ]


def _loss(logits: Tensor, answered: Tensor) -> Tensor:
    """Each note is judged alone, and the one that answers must also lead its rivals."""
    labels = torch.full_like(logits, _SMOOTHING)
    labels[answered, 0] = 1 - _SMOOTHING
    ranking = -(logits.log_softmax(1)[:, 0] * answered).mean()
    return _NOTES_PER_QUERY * functional.binary_cross_entropy_with_logits(logits, labels) + ranking


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.reranker", description=__doc__)
    parser.add_argument("--base", default=catalog.RERANKER, help="a name or a folder (default: %(default)s)")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--rate", type=float, default=8e-4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=model_files.ADAPTERS / "reranker.safetensors")
    arguments = parser.parse_args()
    torch.manual_seed(arguments.seed)
    torch.set_flush_denormal(True)
    trainer = Trainer(model_files.find(arguments.base) or model_files.download(arguments.base))
    data, held_out = (list(lessons(DATA / folder)) for folder in ("analyses", "held_out/analyses"))
    print(f"{len(data)} queries", flush=True)
    trainer.train(data, held_out, arguments.epochs, arguments.rate, arguments.seed)
    save_file(trainer.adapter(), arguments.output)


if __name__ == "__main__":
    main()
