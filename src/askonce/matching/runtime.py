"""ONNX Runtime and the tokenizer, set up to stay off the network and out of the host's way."""

import os
from pathlib import Path
from typing import Any

# Read when the runtime starts. Without it, official builds send events to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from askonce.core.text import well_formed

onnxruntime.disable_telemetry_events()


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

    def run(self, *texts: str) -> NDArray[np.float32]:
        """The first output for one text or a pair. Never batched: int8 results vary with the batch."""
        cleaned = [well_formed(text) for text in texts]
        encoding = self.tokenizer.encode(
            cleaned if len(cleaned) > 1 else cleaned[0], encode_special_tokens=True, truncation=self._truncation
        )
        columns: dict[str, Any] = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
        }
        feed = {name: np.array([columns[name]], np.int64) for name in self._inputs}
        return np.asarray(self._session.run(None, feed)[0][0])
