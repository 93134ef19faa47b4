"""The training loop. Each step is seeded by its number, so a run resumes from its checkpoint unchanged."""

import json
import random
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load, load_file, save_file
from torch import Tensor
from torch.nn import functional

from askonce.config import catalog
from askonce.models import model_files
from askonce.models.tokenizer import Tokenizer
from askonce.models.verifier import EncodedPair, encode_pair, shorter_first
from training import facts, families
from training.network import Network
from training.sampling import Sampler
from training.screening import Screen

_PAIRS_PER_STEP = 32
_TOKENS_PER_PASS = 560
_MAX_TOKENS = 150
_HEAD_PACE = 0.3
_WARM_UP_STEPS, _DECAYING_SHARE = 15, 0.6
_REVERSED_SHARE = 0.15
# Some labels are wrong, so no pair is pushed towards certainty.
_SMOOTHING = 0.01
_CHECKPOINT_STEPS = 50
# A run goes on from the adapter of this release, since one from the bare base model takes three times as long.
_START = "44dbd83:src/askonce/matching/adapters/{}"


class Lesson(NamedTuple):
    """A pair to learn from, its labels, and its weight in the loss."""

    pair: EncodedPair
    labels: tuple[bool | None, bool | None]
    weight: float


class Recipe(NamedTuple):
    """A base model, the share of its pairs that each folder of data gives, and how long and fast it learns."""

    base: str
    shares: dict[str, float]
    steps: int
    rate: float = 6e-4


RECIPES = {
    "english": Recipe(
        catalog.VERIFIER_BASE,
        {
            "questions": 0.14,
            "rewordings": 0.17,
            "instructions": 0.1,
            "mistakes": 0.1,
            "look_alikes": 0.24,
            "facts": 0.25,
        },
        1200,
    ),
    "multilingual": Recipe(
        catalog.MULTILINGUAL_VERIFIER_BASE,
        {"rewordings": 0.1, "look_alikes": 0.05, "languages": 0.4, "facts": 0.15, "facts_languages": 0.3},
        400,
    ),
}


def train(recipe: Recipe, seed: int, checkpoint: Path, target: Path) -> None:
    torch.manual_seed(seed)
    base = model_files.find(recipe.base) or model_files.download(recipe.base)
    network, tokenizer = _load(base)
    network.load_adapter(load(subprocess.check_output(["git", "show", _START.format(target.name)], cwd=families.DATA)))
    head = [*network.pool.parameters(), *network.last.parameters()]
    groups = [([network.marks, *network.layers.parameters()], recipe.rate), (head, recipe.rate * _HEAD_PACE)]
    optimizer = torch.optim.AdamW(
        [{"params": each, "peak": peak} for each, peak in groups], betas=(0.9, 0.98), fused=True
    )
    step = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        step = saved["step"]
    samplers = {name: _sampler(name) for name in recipe.shares}
    latest = checkpoint.with_suffix(".safetensors")
    save_file(network.adapter(), latest)
    while step < recipe.steps:
        started, losses, screen = time.process_time(), [], Screen(base, latest)
        for _ in range(min(_CHECKPOINT_STEPS, recipe.steps - step)):
            step += 1
            pace = min(1, step / _WARM_UP_STEPS, (recipe.steps - step + 1) / (recipe.steps * _DECAYING_SHARE))
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * pace
            batch = _batch(samplers, recipe.shares, tokenizer, screen, random.Random(f"{seed} {step}"))
            losses.append(_learn(network, optimizer, batch))
        partial = checkpoint.with_suffix(".partial")
        torch.save({"network": network.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, partial)
        partial.replace(checkpoint)
        save_file(network.adapter(), latest)
        print(
            f"step {step} of {recipe.steps}: loss {sum(losses) / len(losses):.3f}, wrong on {screen.wrong} of "
            f"{screen.seen} pairs drawn, {time.process_time() - started:.0f} s of processor time",
            flush=True,
        )
    save_file(network.adapter(), target)


def _sampler(folder: str) -> Sampler | facts.Sampler:
    if folder.startswith("facts"):
        return facts.Sampler(folder)
    return Sampler(families.read_folder(folder), folder == "instructions")


def _load(base: model_files.ModelFiles) -> tuple[Network, Any]:
    assert base.config is not None
    weights = load_file(base.weights)
    named = {name.removeprefix("deberta.").removeprefix("roberta."): each for name, each in weights.items()}
    return Network(named, json.loads(base.config.read_bytes())), Tokenizer(base.tokenizer)


def _batch(
    samplers: dict[str, Any], shares: dict[str, float], tokenizer: Any, screen: Screen, chance: random.Random
) -> list[Lesson]:
    batch: list[Lesson] = []
    while len(batch) < _PAIRS_PER_STEP:
        name = chance.choices(list(shares), list(shares.values()))[0]
        example = samplers[name].draw(chance)
        order = -1 if chance.random() < _REVERSED_SHARE else 1
        pair = encode_pair(tokenizer, *shorter_first(example.one, example.other)[::order], example.of_answers)
        if len(pair.ids) <= _MAX_TOKENS and (weight := screen.weight(pair, example, chance)):
            batch.append(Lesson(pair, example.labels, weight))
    return batch


def _learn(network: Network, optimizer: torch.optim.Optimizer, batch: list[Lesson]) -> float:
    total = 0.0
    for part in _of_like_length(batch):
        ids, marks = (_padded([each.pair[field] for each in part]) for field in range(2))
        labels = torch.tensor([[1 - _SMOOTHING if label else _SMOOTHING for label in each.labels] for each in part])
        weights = torch.tensor([[each.weight * (label is not None) for label in each.labels] for each in part])
        weights /= sum(each.weight for each in batch)
        logits = network(ids.clamp_min(0), marks.clamp_min(0), ids >= 0)
        loss = functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")
        loss.backward()
        total += loss.item()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
    optimizer.step()
    optimizer.zero_grad()
    return total


def _of_like_length(batch: list[Lesson]) -> Iterator[list[Lesson]]:
    """The batch in parts that need little padding."""
    rest = sorted(batch, key=lambda each: -len(each.pair.ids))
    while rest:
        longest = len(rest[0].pair.ids)
        alike = sum(len(each.pair.ids) >= 0.7 * longest - 2 for each in rest)
        count = min(alike, _TOKENS_PER_PASS // longest)
        count = len(rest) if len(rest) - count < 4 else count
        yield rest[:count]
        rest = rest[count:]


def _padded(rows: list[list[int]]) -> Tensor:
    return torch.tensor([row + [-1] * (len(rows[0]) - len(row)) for row in rows])
