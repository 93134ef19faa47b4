"""The training data and its sampler, which need no PyTorch."""

import json
import random

import pytest

from askonce.reading.language import bare
from training import families
from training.sampling import Sampler

FOLDERS = ("questions", "rewordings", "instructions", "mistakes", "answers", "languages", "look_alikes")


@pytest.mark.parametrize("folder", FOLDERS)
def test_no_wording_stands_for_two_intents_of_a_family(folder):
    for family in families.read_folder(folder):
        wordings = [wording for intent in family for wording in intent]
        assert len(wordings) == len(set(wordings)), family[0][0]


def test_no_held_out_pair_can_be_drawn_in_training():
    family_of = {
        bare(wording): (folder, number)
        for folder in FOLDERS
        for number, family in enumerate(families.read_folder(folder))
        for intent in family
        for wording in intent
    }
    for name in ("test", "languages"):
        rows = map(json.loads, (families.DATA / "held_out" / f"{name}.jsonl").read_bytes().splitlines())
        drawable = sum(family_of.get(bare(row["a"]), 0) == family_of.get(bare(row["b"]), 1) for row in rows)
        assert drawable == 0, name


def test_a_seed_fixes_the_examples_and_both_labels_come_up():
    sampler = Sampler(families.read_folder("mistakes"))
    first, second = ([sampler.draw(chance) for _ in range(200)] for chance in (random.Random(1), random.Random(1)))
    assert first == second
    assert 60 < sum(example.same for example in first) < 120
