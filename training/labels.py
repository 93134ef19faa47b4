"""Train the classifier of askonce.reading.labels, and set its thresholds on writers that were left out."""

import argparse
import random
from collections import Counter
from itertools import pairwise
from pathlib import Path
from zlib import crc32

import numpy as np
import torch
from safetensors.numpy import save_file
from torch import nn
from torch.nn import functional

from askonce.reading import labels
from askonce.reading.labels import KINDS, Label, key_of, words_of
from training import label_examples, word_vectors
from training.label_examples import OF_KIND, Example

KEPT = Path(__file__).resolve().parent.parent / ".training" / "word_vectors.npz"
WRITERS_OF_ENGLISH = ("developers", "everyday", "pipelines", "services")
ALWAYS_TRAINED_ON = ("basics", "look_alikes")
COMPONENTS, WIDTH, FILTERS = 160, 32, 384
EPOCHS, BATCH, RATE, BORROWED_PER_EPOCH, SCRAPS_PER_EPOCH = 12, 64, 3e-3, 4000, 800
SCREENED_OUT = {Label.LIVE: 0.01, Label.TASK: 0.01}
# The most false alarms: when sure, on the borrowed texts and on the writers' (many of them look-alikes), and when
# possible, on the writers'.
FALSE_ALARMS = {
    ("user", Label.LIVE): (0.004, 0.02, 0.05),
    ("user", Label.RANDOM): (0.002, 0.008, 0.03),
    ("user", Label.TASK): (0.004, 0.008, 0.05),
    ("user", Label.SMALL_TALK): (0.001, 0.004, 0.02),
    ("user", Label.FOLLOW_UP): (0.01, 0.01, 0.05),
    ("user", Label.PERSONAL): (0.01, 0.01, 0.05),
    ("system", Label.TASK): (0.005, 0.005, 0.05),
    ("system", Label.PERSONAL): (0.009, 0.009, 0.05),
    ("assistant", Label.SMALL_TALK): (0.01, 0.01, 0.02),
    ("assistant", Label.LIVE): (0.03, 0.02, 0.05),
    ("assistant", Label.NO_ANSWER): (0.003, 0.015, 0.05),
}
STAND_INS = {key_of(word) for word in ("<s>", "</s>", labels.MASKED, *("0" * length for length in range(1, 6)))}
LEAST_RECALL = {("user", Label.FOLLOW_UP): 0.98, ("user", Label.PERSONAL): 0.98}


class Vocabulary:
    """The rows of the table. Row 0 is empty, those of the examples' features come next, and then the common words."""

    def __init__(self, examples: list[Example], vectors: dict[int, np.ndarray]) -> None:
        texts = [words_of(each.text) for each in examples]
        seen = Counter(key_of(word.lower()) for words in texts for word in set(words))
        known = vectors.keys() | {key for key, count in seen.items() if count > 1} | STAND_INS
        counts = Counter(key for words in texts for word in labels.features(words, known) for key in word)
        learned = sorted(key for key, count in counts.items() if key and count >= (2 if key in known else 4))
        self.learned = len(learned) + 1
        self.keys = list(dict.fromkeys(learned + sorted(vectors)))
        self.rows = {key: row for row, key in enumerate(self.keys, 1)}
        nothing = np.zeros(COMPONENTS, np.float32)
        self.vectors = torch.from_numpy(np.stack([nothing] + [vectors.get(key, nothing) for key in self.keys]))

    def encode(self, text: str) -> np.ndarray:
        found = labels.features(words_of(text)[:60] or ["."], self.rows)
        return np.array([[self.rows.get(key, 0) for key in word] for word in found])


class Network(nn.Module):
    """A row is a projection of its word's vector plus a learned part. The two are added up for shipping."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.own = nn.Parameter(torch.zeros(vocabulary.learned, WIDTH))
        self.projection = nn.Linear(COMPONENTS, WIDTH, bias=False)
        self.window = nn.Linear(3 * WIDTH, FILTERS)
        self.shared = nn.Parameter(torch.randn(len(Label), FILTERS) * 0.02)
        self.of_kind = nn.Parameter(torch.zeros(len(KINDS), len(Label), FILTERS))
        self.bias = nn.Parameter(torch.full((len(KINDS), len(Label)), -2.0))

    def forward(self, rows: torch.Tensor, kinds: torch.Tensor) -> torch.Tensor:
        # Hiding a word's learned part makes the network rely on the vector, which is all that an unseen word has.
        shown = (rows < len(self.own)) & (torch.rand(rows.shape) > 0.4)
        own = functional.embedding(rows * shown, self.own, padding_idx=0).sum(2) / 0.6
        vectors = self.vocabulary.vectors[rows[..., :2]].sum(2)
        words = _dropout(own + self.projection(vectors), 0.2) * (torch.rand(*rows.shape[:2], 1) > 0.04)
        windows = torch.cat((words[:, :-2], words[:, 1:-1], words[:, 2:]), 2)
        strongest = _dropout(self.window(windows).max(1).values.relu(), 0.3)
        every = (strongest @ (self.shared + self.of_kind).flatten(0, 1).T).view(len(rows), len(KINDS), -1) + self.bias
        return every[torch.arange(len(rows)), kinds]

    @torch.no_grad()
    def export(self) -> dict:
        """The weights as integers. A score times `unit`, plus `bias`, is a logit."""
        table = self.projection(self.vocabulary.vectors)
        table[: len(self.own)] += self.own
        table, table_unit = _integers(table)
        window, window_unit = _integers(self.window.weight.T)
        output, output_unit = _integers(self.shared + self.of_kind)
        return {
            "keys": np.array(self.vocabulary.keys, np.uint32),
            "table": table,
            "window": window,
            "window_bias": (self.window.bias / (table_unit * window_unit)).round().int().numpy(),
            "output": output,
            "unit": table_unit * window_unit * output_unit,
            "bias": self.bias.detach().double().numpy(),
        }


def _dropout(values: torch.Tensor, share: float) -> torch.Tensor:
    return values * (torch.rand(values.shape) > share) / (1 - share)


def _integers(weights: torch.Tensor) -> tuple[np.ndarray, float]:
    unit = weights.abs().max().item() / 127
    return (weights / unit).round().to(torch.int8).contiguous().numpy(), unit


def fit(written: list[Example], borrowed: list[Example], vectors: dict, words: list[str], seed: int) -> dict:
    chance = random.Random(seed)
    torch.manual_seed(seed)
    vocabulary = Vocabulary(written + borrowed + label_examples.templated(words, chance), vectors)
    network, varier = Network(vocabulary), label_examples.Varier(written, words, chance)
    optimizer = torch.optim.AdamW(network.parameters(), RATE, weight_decay=0.05, fused=True)
    for epoch in range(EPOCHS):
        drawn = written + chance.sample(borrowed, min(len(borrowed), BORROWED_PER_EPOCH))
        drawn += [each for each in written if each.source == "basics"] * 3
        drawn += label_examples.templated(words, chance)
        drawn = [varier.vary(each) for each in drawn] + [varier.scrap() for _ in range(SCRAPS_PER_EPOCH)]
        batches = _batches(drawn, vocabulary, chance)
        for step, (rows, kinds, wanted, judged) in enumerate(batches):
            done = (epoch + step / len(batches)) / EPOCHS
            optimizer.param_groups[0]["lr"] = RATE * min(done * 20 + 0.01, 1 - done)
            loss = functional.binary_cross_entropy_with_logits(network(rows, kinds), wanted, judged, reduction="sum")
            optimizer.zero_grad()
            (loss / BATCH).backward()
            optimizer.step()
    return network.export()


def _batches(examples: list[Example], vocabulary: Vocabulary, chance: random.Random) -> list[tuple]:
    """The texts of a batch have one length, so there is no padding."""
    by_length: dict[int, list] = {}
    for each in chance.sample(examples, len(examples)):
        rows = vocabulary.encode(each.text)
        flags = ([label in among for label in Label] for among in (each.labels, each.judged))
        by_length.setdefault(len(rows), []).append((rows, KINDS.index(each.kind), *flags))
    batches = []
    for group in by_length.values():
        for start, end in pairwise(np.linspace(0, len(group), -(-len(group) // BATCH) + 1, dtype=int)):
            columns = zip(*group[start:end], strict=True)
            rows, kinds, wanted, judged = (torch.from_numpy(np.array(column)) for column in columns)
            batches.append((rows, kinds, wanted.float(), judged.float()))
    return chance.sample(batches, len(batches))


def logits(model: dict, examples: list[Example]) -> np.ndarray:
    ready = model | {name: model[name].astype(float) for name in ("window", "output")}
    ready["rows"] = {key: row for row, key in enumerate(model["keys"].tolist(), 1)}
    scores = np.array([labels.scores(ready, each.kind, words_of(each.text)) for each in examples])
    return scores * model["unit"] + model["bias"][[KINDS.index(each.kind) for each in examples]]


def screen(borrowed: list[Example], found: np.ndarray) -> list[Example]:
    """Some borrowed questions are really live or a task, so the most suspect ones teach nothing about that label."""
    cuts = {label: np.quantile(found[:, list(Label).index(label)], 1 - share) for label, share in SCREENED_OUT.items()}
    return [
        each._replace(judged=each.judged - {label for label, score in row if score > cuts.get(label, np.inf)})
        for each, row in zip(borrowed, (zip(Label, row, strict=True) for row in found), strict=True)
    ]


def thresholds(examples: list[Example], found: np.ndarray) -> np.ndarray:
    """Logits by kind, operating point and label, from the scores of examples that were left out."""
    cuts = np.full((len(KINDS), 2, len(Label)), np.inf)
    print("At each threshold: recall, and false alarms on the writers' texts and on the borrowed ones.")
    for (kind, label), shares in FALSE_ALARMS.items():
        column = list(Label).index(label)
        right, wrong, ordinary = [], [], []
        for each, score in zip(examples, found[:, column], strict=True):
            if each.kind != kind or label not in each.judged:
                continue
            if label in each.labels:
                right.append(score)
            elif label_examples.is_contrast(each.labels, label):
                (ordinary if each.source.startswith("borrowed") else wrong).append(score)
        *limits, possible = map(np.quantile, (ordinary, wrong, wrong), 1 - np.array(shares))
        if (kind, label) in LEAST_RECALL:
            possible = np.quantile(right, 1 - LEAST_RECALL[kind, label])
        sure = max(*limits, 0.0)
        cuts[KINDS.index(kind), :, column] = points = sure, min(sure, possible)
        rates = (
            "".join(f"{np.mean(np.array(each) > cut):8.2%}" for each in (right, wrong, ordinary)) for cut in points
        )
        print(f"{kind:9} {label:10} sure {{}}   possible {{}}".format(*rates))
    return cuts


def save(model: dict, cuts: np.ndarray, written: list[Example], path: Path) -> None:
    tensors = {name: model[name] for name in ("keys", "table", "window", "window_bias", "output")}
    tensors["thresholds"] = ((cuts - model["bias"][:, None]) / model["unit"]).clip(max=2**53).astype(np.int64)
    for kind in KINDS:
        # An assistant may use a user's courtesies, but its own words, such as its name, are content in a user's turn.
        said = (each.text for each in written if Label.SMALL_TALK in each.labels and each.kind in ("user", kind))
        keys = {key for text in said for key in labels.content(words_of(text)) if Label.SMALL_TALK in OF_KIND[kind]}
        tensors[f"small_talk.{kind}"] = np.array(sorted(keys), np.uint32)
    save_file(tensors, path)
    path.chmod(0o644)


def reduced_vectors(words: list[str]) -> dict[int, np.ndarray]:
    """The main components of the words' vectors, partly whitened so that the lesser ones can be learned from."""
    vectors = word_vectors.vectors_of(words, KEPT).astype(np.float64)
    vectors -= vectors.mean(0)
    variances, axes = np.linalg.eigh(vectors.T @ vectors)
    reduced = vectors @ axes[:, -COMPONENTS:] / variances[-COMPONENTS:] ** 0.25
    reduced *= 6 / np.linalg.norm(reduced, axis=1, keepdims=True)
    return dict(zip(map(key_of, words), reduced.astype(np.float32), strict=True))


def left_out_with(example: Example) -> str:
    """Each other language has one writer, so those examples are dealt out one by one, and borrowed ones by family."""
    if example.source in WRITERS_OF_ENGLISH + ALWAYS_TRAINED_ON:
        return example.source
    lot = example.source if example.source.startswith("borrowed") else example.text
    return WRITERS_OF_ENGLISH[crc32(lot.encode()) % len(WRITERS_OF_ENGLISH)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.labels", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=labels.WEIGHTS, help="default: %(default)s")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    written, borrowed, common = label_examples.written(), label_examples.borrowed(), word_vectors.common_words()
    said = Counter(word.lower() for each in written + borrowed for word in words_of(each.text) if word.isalpha())
    vectors = reduced_vectors(list(dict.fromkeys(common + [word for word, count in said.items() if count > 1])))
    given = vectors, common[1000 : word_vectors.COMMON_WORDS["en"]], arguments.seed
    borrowed = screen(borrowed, logits(fit(written, [], *given), borrowed))
    left_out, found = [], []
    for writer in WRITERS_OF_ENGLISH:
        print(f"Leaving out {writer}", flush=True)
        kept = ([each for each in examples if left_out_with(each) != writer] for examples in (written, borrowed))
        theirs = [each for each in written + borrowed if left_out_with(each) == writer]
        found.append(logits(fit(*kept, *given), theirs))
        left_out += theirs
    cuts = thresholds(left_out, np.concatenate(found))
    save(fit(written, borrowed, *given), cuts, written, arguments.output)


if __name__ == "__main__":
    main()
