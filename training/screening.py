"""Choosing the pairs that are worth a training step. The 8-bit model scores one in a tenth of the time of a step."""

import math
import random
import tempfile
from pathlib import Path

from askonce.models import model_files, onnx_graph
from askonce.models.runtime import Encoder
from askonce.models.verifier import WINDOW_TOKENS, EncodedPair
from training.sampling import Example

# A pair is always kept from this error up. Some easy ones stay, or the model would forget them.
_HARD_ERROR, _EASY_SHARE = 0.3, 0.06
# An uncertain label that the model contradicts this firmly is more likely wrong than the model.
_SUSPECT_ERROR = 0.85


class Screen:
    """Keeps the pairs that an adapter gets wrong or is unsure of, and a few of the rest."""

    def __init__(self, base: model_files.ModelFiles, adapter: Path) -> None:
        assert base.config is not None
        with tempfile.TemporaryDirectory() as folder:
            onnx_graph.build(base.weights, base.config, graph := Path(folder, "screen.onnx"), adapter)
            self._encoder = Encoder(graph, base.tokenizer, WINDOW_TOKENS)
        self.seen = self.wrong = 0

    def weight(self, pair: EncodedPair, example: Example, chance: random.Random) -> float:
        """0 for a pair that is left out. An easy one that is kept also stands for some that were not."""
        logits = self._encoder.run_inputs({"input_ids": pair.ids, "marks": pair.marks})
        scored = zip(example.labels, logits, strict=True)
        error = max(abs(label - 1 / (1 + math.exp(-logit))) for label, logit in scored if label is not None)
        self.seen, self.wrong = self.seen + 1, self.wrong + (error > 0.5)
        if error > _SUSPECT_ERROR and not example.certain:
            return 0.0
        kept = min(1.0, max(_EASY_SHARE, error / _HARD_ERROR))
        return kept**-0.5 if chance.random() < kept else 0.0
