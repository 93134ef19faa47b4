"""Vectors of common words from a multilingual embedder, so that the classifier knows words that no example has."""

import re
from pathlib import Path

import numpy as np
import torch
from spellchecker import SpellChecker

EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
COMMON_WORDS = {"en": 16_000, "de": 4000, "es": 4000, "fr": 4000, "pt": 4000, "it": 2500, "nl": 2000, "ru": 2500}
COMMON_PIECES = {"[\u3040-\u30ff\u3400-\u9fff]": 3000, "[\u3400-\u9fff]{2}": 4000, "[\uac00-\ud7af]{2,}": 1000}


def common_words() -> list[str]:
    from transformers import AutoTokenizer

    words = []
    for language, count in COMMON_WORDS.items():
        frequency = SpellChecker(language=language).word_frequency.dictionary
        words += sorted(frequency, key=lambda word: (-frequency[word], word))[:count]
    # The tokenizer numbers its pieces by frequency, and has the scripts that the spelling lists lack.
    numbers = AutoTokenizer.from_pretrained(EMBEDDER).get_vocab()
    pieces = [piece.lstrip("▁") for piece in sorted(numbers, key=numbers.get)]
    for pattern, count in COMMON_PIECES.items():
        found = list(dict.fromkeys(piece for piece in pieces if re.fullmatch(pattern, piece)))[:count]
        # A word of two ideographs reaches the classifier as a pair of words.
        words += [" ".join(piece) for piece in found] if pattern.endswith("{2}") else found
    return list(dict.fromkeys(words))


def vectors_of(words: list[str], kept: Path) -> np.ndarray:
    """Embedding takes longer than training, so vectors are kept between runs."""
    known = {}
    if kept.exists():
        with np.load(kept) as saved:
            known = dict(zip(saved["words"].tolist(), saved["vectors"], strict=True))
    if missing := [word for word in words if word not in known]:
        known |= _embed(missing)
        kept.parent.mkdir(exist_ok=True)
        np.savez(kept, words=list(known), vectors=np.stack(list(known.values())))
    return np.stack([known[word] for word in words]).astype(np.float32)


@torch.inference_mode()
def _embed(words: list[str]) -> dict[str, np.ndarray]:
    from transformers import AutoModel, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(EMBEDDER)([word.replace(" ", "") for word in words])["input_ids"]
    model = AutoModel.from_pretrained(EMBEDDER).eval()
    found = {}
    for length in sorted(set(map(len, tokens))):
        places = [place for place, each in enumerate(tokens) if len(each) == length]
        for start in range(0, len(places), 256):
            batch = places[start : start + 256]
            vectors = model(torch.tensor([tokens[place] for place in batch])).last_hidden_state.mean(1)
            found |= dict(zip((words[place] for place in batch), vectors.half().numpy(), strict=True))
    return found
