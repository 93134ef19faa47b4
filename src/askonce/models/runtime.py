"""ONNX Runtime and the tokenizer, set up to stay off the network and out of the host's way."""

import os
from pathlib import Path

# Read when the runtime starts. Without it, official builds send events to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from askonce.models.tokenizer import Tokenizer

onnxruntime.disable_telemetry_events()

_FIELDS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}


class Encoder:
    """A transformer with its tokenizer. Safe to call from several threads."""

    def __init__(self, graph: Path, tokenizer: Path, window: int) -> None:
        options = onnxruntime.SessionOptions()
        # One thread a call: no pool spins in the host program or dies in a fork, and calls run side by side.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.tokenizer, self._window = Tokenizer(tokenizer), window

    def run(self, *texts: str) -> NDArray[np.float32]:
        """One text, or one pair. Texts are never batched: int8 results vary with the batch."""
        encoding = self.tokenizer.encode(*texts, window=self._window)
        return self.run_inputs({name: getattr(encoding, _FIELDS[name]) for name in self._inputs})

    def run_inputs(self, inputs: dict[str, list[int]]) -> NDArray[np.float32]:
        feed = {name: np.array([row], np.int64) for name, row in inputs.items()}
        return np.asarray(self._session.run(None, feed)[0][0])
