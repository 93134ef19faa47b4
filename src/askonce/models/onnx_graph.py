"""Building an int8 ONNX graph from the safetensors weights of a BERT, RoBERTa or DeBERTa, without PyTorch."""

import json
import math
import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

# Seven bits: with eight, the multiply-add of processors without VNNI overflows.
_WEIGHT_RANGE = 63
_MAX_TOKENS = 256  # that a DeBERTa reads
_MICROSOFT_OPERATORS = ("Gelu", "MultiHeadAttention", "DynamicQuantizeMatMul")

Weights = dict[str, NDArray[Any]]


def build(weights: Path, config_file: Path, target: Path, adapter: Path | None = None) -> None:
    """The output is logits if the weights hold a classifier, and else one vector a token."""
    config = json.loads(config_file.read_bytes())
    kind = config.get("model_type")
    # Of DeBERTa's many variants, only the one that has an adapter is known to convert faithfully.
    if not adapter and (kind not in ("bert", "roberta", "xlm-roberta") or config.get("hidden_act") != "gelu"):
        raise ValueError(f"only BERT and RoBERTa weights can be converted, not {kind}; export the model to ONNX")
    named = {re.sub(r"^(?:roberta|bert|deberta)\.", "", name): each for name, each in load_file(weights).items()}
    if adapter:
        _merge(named, load_file(adapter))
    model = (_DebertaGraph if kind == "deberta-v2" else _Graph)(named, config).finish()
    with target.open("wb") as file:
        file.write(model.SerializeToString())
        file.flush()
        os.fsync(file.fileno())


def _merge(weights: Weights, adapter: Weights) -> None:
    """An adapter holds a low-rank update for each layer, and whole tensors that replace the model's own."""
    for name, tensor in adapter.items():
        layer, _, part = name.rpartition(".")
        if part == "up":
            update = tensor.astype(np.float32) @ adapter[f"{layer}.down"].astype(np.float32)
            weights[f"{layer}.weight"] = weights[f"{layer}.weight"] + update
        elif part != "down":
            weights[name] = tensor


class _Graph:
    """The ONNX nodes of a BERT or RoBERTa."""

    _POOLING = "Tanh"

    def __init__(self, weights: Weights, config: dict[str, Any]) -> None:
        self._weights, self._config, self._heads = weights, config, config["num_attention_heads"]
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def finish(self) -> onnx.ModelProto:
        head = next((name for name in ("classifier.dense", "pooler.dense") if f"{name}.weight" in self._weights), None)
        classifies = any(name.startswith("classifier.") for name in self._weights)
        layers = self._config["num_hidden_layers"]
        state, second_input = self._embeddings(), "token_type_ids"
        if "marks" in self._weights:
            state, second_input = self._op("Add", state, self._op("Gather", self._weight("marks"), "marks")), "marks"
        for number in range(layers):
            state = self._layer(state, f"encoder.layer.{number}", first_only=classifies and number == layers - 1)
        if classifies and head:
            last = "classifier.out_proj" if head == "classifier.dense" else "classifier"
            pooled = self._op(self._POOLING, self._exact_dense(state, head))
            state = self._op("Squeeze", self._exact_dense(pooled, last), [1])
        names = ("input_ids", second_input)
        inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"]) for name in names]
        output = helper.make_tensor_value_info(state, TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, "encoder", inputs, [output], self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def _embeddings(self) -> str:
        def table(name: str) -> NDArray[Any]:
            return self._weights[f"embeddings.{name}_embeddings.weight"]

        halves = self._op("Gather", table("word").astype(np.float16), "input_ids")
        # RoBERTa counts positions from just past its padding token.
        skipped = 0 if self._config["model_type"] == "bert" else self._config["pad_token_id"] + 1
        length = self._op("Shape", "input_ids", start=1)
        positions = self._op("Slice", table("position")[skipped:].astype(np.float32), [0], length)
        last_type = self._constant(len(table("token_type")) - 1)
        segments = last_type if "marks" in self._weights else self._op("Min", "token_type_ids", last_type)
        types = self._op("Gather", table("token_type").astype(np.float32), segments)
        summed = self._op("Add", self._op("Cast", halves, to=TensorProto.FLOAT), positions)
        return self._norm(summed, types, "embeddings")

    def _layer(self, state: str, name: str, first_only: bool) -> str:
        # A classifier reads only the first token, so its last layer need compute no other.
        asking = self._op("Slice", state, [0], [1], [1]) if first_only else state
        attended = self._attend(asking, state, f"{name}.attention.self")
        state = self._norm(self._dense(attended, f"{name}.attention.output.dense"), asking, f"{name}.attention.output")
        wide = self._op("Gelu", self._dense(state, f"{name}.intermediate.dense"))
        return self._norm(self._dense(wide, f"{name}.output.dense"), state, f"{name}.output")

    def _attend(self, asking: str, state: str, name: str) -> str:
        return self._op("MultiHeadAttention", *self._projections(asking, state, name), num_heads=self._heads)

    def _projections(self, asking: str, state: str, name: str, suffix: str = "") -> list[str]:
        sources = {"query": asking, "key": state, "value": state}
        return [self._dense(source, f"{name}.{part}{suffix}") for part, source in sources.items()]

    def _dense(self, source: str, name: str) -> str:
        matrix = self._weights[f"{name}.weight"].astype(np.float32).T
        scale = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / _WEIGHT_RANGE
        rounded = self._constant(np.rint(matrix / scale).astype(np.int8))
        return self._op("DynamicQuantizeMatMul", source, rounded, scale, "", self._weight(f"{name}.bias"))

    def _exact_dense(self, source: str, name: str) -> str:
        matrix = self._constant(self._weights[f"{name}.weight"].astype(np.float32).T)
        return self._op("Add", self._op("MatMul", source, matrix), self._weight(f"{name}.bias"))

    def _norm(self, source: str, skip: str, name: str) -> str:
        scale, shift = self._weight(f"{name}.LayerNorm.weight"), self._weight(f"{name}.LayerNorm.bias")
        summed = self._op("Add", source, skip)
        return self._op("LayerNormalization", summed, scale, shift, epsilon=self._config["layer_norm_eps"])

    def _weight(self, name: str) -> str:
        return self._constant(self._weights[name].astype(np.float32))

    def _constant(self, value: Any) -> str:
        array = value if isinstance(value, np.ndarray) else np.array(value, np.int64)
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return str(self._constants[-1].name)

    def _op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input is a node's name, or else a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output, domain = f"n{len(self._nodes)}", "com.microsoft" if kind in _MICROSOFT_OPERATORS else None
        self._nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output


class _DebertaGraph(_Graph):
    """The ONNX nodes of a DeBERTa v3, whose attention also depends on how far apart two tokens are."""

    _POOLING = "Gelu"

    def _embeddings(self) -> str:
        length = self._op("Shape", "input_ids", start=1)
        # The tables have a row for each distance. A text needs those from 1 - length to length - 1.
        self._first, self._last = self._op("Sub", [_MAX_TOKENS], length), self._op("Add", [_MAX_TOKENS - 1], length)
        places = self._op("Range", 0, self._op("Squeeze", length), 1)
        apart = self._op("Sub", self._op("Unsqueeze", places, [1]), places)
        self._rows = self._op("Expand", self._op("Add", apart, self._op("Sub", length, 1)), [1, self._heads, 1, 1])
        table = self._weights["embeddings.word_embeddings.weight"].astype(np.float16)
        words = self._op("Cast", self._op("Gather", table, "input_ids"), to=TensorProto.FLOAT)
        return self._norm(words, self._constant(np.zeros(1, np.float32)), "embeddings")

    def _attend(self, asking: str, state: str, name: str) -> str:
        query, key, value = self._projections(asking, state, name, "_proj")
        heads, scale = self._heads, 1 / math.sqrt(3 * self._config["hidden_size"] / self._heads)

        def by_distance(content: str, layer: str, rows: str) -> str:
            projected = self._distances @ self._weights[f"{layer}.weight"].T + self._weights[f"{layer}.bias"]
            table = (projected * scale).astype(np.float32).reshape(len(projected), heads, -1).transpose(1, 2, 0)
            needed = self._op("Slice", table, self._first, self._last, [2])
            split = self._op("Transpose", self._op("Reshape", content, [0, 0, heads, -1]), perm=[0, 2, 1, 3])
            return self._op("GatherElements", self._op("MatMul", split, needed), rows, axis=3)

        rows = self._rows if asking == state else self._op("Slice", self._rows, [0], [1], [2])
        backwards = by_distance(key, f"{name}.query_proj", self._op("Transpose", rows, perm=[0, 1, 3, 2]))
        forwards = by_distance(query, f"{name}.key_proj", rows)
        bias = self._op("Add", forwards, self._op("Transpose", backwards, perm=[0, 1, 3, 2]))
        return self._op("MultiHeadAttention", query, key, value, "", "", bias, num_heads=heads, scale=scale)

    @cached_property
    def _distances(self) -> NDArray[Any]:
        """A vector for each distance. Far ones share theirs, on a logarithmic scale."""
        half, apart = self._config["position_buckets"] // 2, np.arange(1 - _MAX_TOKENS, _MAX_TOKENS)
        farthest = self._config["max_position_embeddings"] - 1
        far = np.log(np.maximum(abs(apart), half) / half) / math.log(farthest / half)
        buckets = np.where(abs(apart) <= half, apart, np.sign(apart) * (np.ceil(far * (half - 1)) + half)).astype(int)
        table = self._weights["encoder.rel_embeddings.weight"][buckets + 2 * half]
        spread = np.sqrt(table.var(1, keepdims=True) + self._config["layer_norm_eps"])
        table = (table - table.mean(1, keepdims=True)) / spread
        return np.asarray(table * self._weights["encoder.LayerNorm.weight"] + self._weights["encoder.LayerNorm.bias"])
