"""ONNX Runtime and the tokenizer, set up to stay off the network and out of the host's way."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Read when the runtime starts. Without it, official builds send events to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from askonce.core.text import well_formed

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
        editable = Tokenizer.from_file(tokenizer)
        editable.padding = editable.truncation = None
        self.tokenizer = editable.compile()
        self._truncation = Truncation(window)

    def token_ids(self, text: str) -> list[int]:
        return self.tokenizer.encode(well_formed(text), encode_special_tokens=True).ids

    def run(self, text: str) -> NDArray[np.float32]:
        """Texts are never batched: int8 results vary with the batch."""
        return self._run(well_formed(text))

    def run_both_ways(self, one: str, other: str) -> NDArray[np.float32]:
        """Side by side, on a thread that lives no longer than the call."""
        pair = [well_formed(one), well_formed(other)]
        with ThreadPoolExecutor(1) as helper:
            backwards = helper.submit(self._run, pair[::-1])
            return np.array([self._run(pair), backwards.result()])

    def _run(self, text: str | Sequence[str]) -> NDArray[np.float32]:
        encoding = self.tokenizer.encode(text, encode_special_tokens=True, truncation=self._truncation)
        feed = {name: np.array([getattr(encoding, _FIELDS[name])], np.int64) for name in self._inputs}
        return np.asarray(self._session.run(None, feed)[0][0])
