"""A BERT-style or DeBERTa cross-encoder in PyTorch: frozen weights with trainable low-rank updates."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

RANK = 16


class Dense(nn.Module):
    """A frozen linear layer plus the trainable update `up @ down`, multiplied in 16 bits for speed."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self._weight, self._bias = weight.bfloat16(), bias.bfloat16()
        self.down = nn.Parameter(torch.randn(RANK, weight.shape[1]) / math.sqrt(weight.shape[1]))
        self.up = nn.Parameter(torch.zeros(weight.shape[0], RANK))

    def forward(self, source: Tensor) -> Tensor:
        flat, down, up = (each.bfloat16() for each in (source.reshape(-1, source.shape[-1]), self.down, self.up))
        adapted = functional.linear(flat, self._weight, self._bias).addmm_(flat @ down.T, up.T).float()
        return adapted.view(*source.shape[:-1], -1)


class Network(nn.Module):
    """Gives the logits that two texts are the same, and that they conflict. It mirrors `askonce.models.onnx_graph`."""

    def __init__(self, weights: dict[str, Tensor], config: dict[str, Any]) -> None:
        super().__init__()
        self._weights, self._config = weights, config
        self._relative = config["model_type"] == "deberta-v2"
        self._names = [
            name.removesuffix(".weight")
            for name, weight in sorted(weights.items())
            if name.startswith("encoder.layer.") and weight.dim() == 2
        ]
        self.layers = nn.ModuleList(Dense(weights[f"{name}.weight"], weights[f"{name}.bias"]) for name in self._names)
        self._dense = dict(zip(self._names, self.layers, strict=True))
        self._pool, self._last = (
            ("pooler.dense", "classifier") if self._relative else ("classifier.dense", "classifier.out_proj")
        )
        width = config["hidden_size"]
        self.marks = nn.Parameter(torch.zeros(4, width))
        self.pool, self.last = nn.Linear(width, width), nn.Linear(width, 2)

    def forward(self, ids: Tensor, marks: Tensor, present: Tensor) -> Tensor:
        length = ids.shape[1]
        state = self._weights["embeddings.word_embeddings.weight"][ids]
        distances = None
        if self._relative:
            middle = self._config["position_buckets"]
            distances = self._norm(
                self._weights["encoder.rel_embeddings.weight"][middle - length + 1 : middle + length], "encoder"
            )
        else:
            first = self._config["pad_token_id"] + 1
            state = state + self._weights["embeddings.position_embeddings.weight"][first : first + length]
            state = state + self._weights["embeddings.token_type_embeddings.weight"][0]
        state = self._norm(state, "embeddings") + self.marks[marks]
        padding = torch.where(present, 0.0, -1e9)[:, None, None, :]
        count = self._config["num_hidden_layers"]
        for number in range(count):
            name = f"encoder.layer.{number}"
            asking = state[:, :1] if number == count - 1 else state
            attended = self._attend(asking, state, distances, padding, f"{name}.attention.self")
            state = self._norm(
                self._dense[f"{name}.attention.output.dense"](attended) + asking, f"{name}.attention.output"
            )
            wide = functional.gelu(self._dense[f"{name}.intermediate.dense"](state))
            state = self._norm(self._dense[f"{name}.output.dense"](wide) + state, f"{name}.output")
        pooled = self.pool(state[:, 0])
        return self.last(functional.gelu(pooled) if self._relative else pooled.tanh())

    def adapter(self) -> dict[str, Tensor]:
        """What was trained, under the names that `askonce.models.onnx_graph` merges."""
        return {name: tensor.detach().half().contiguous() for name, tensor in self._trained().items()}

    def load_adapter(self, adapter: dict[str, Tensor]) -> None:
        """One that knows only questions reads answers as it does them, and takes all that differs for a conflict."""
        for name, tensor in self._trained().items():
            given = adapter[name]
            lacks_rows = len(given) < len(tensor)
            tensor.data.copy_(torch.cat([given, given if name == "marks" else -given / 2]) if lacks_rows else given)

    def _trained(self) -> dict[str, Tensor]:
        tensors = {"marks": self.marks}
        for name, layer in self._dense.items():
            tensors |= {f"{name}.down": layer.down, f"{name}.up": layer.up}
        for name, layer in ((self._pool, self.pool), (self._last, self.last)):
            tensors |= {f"{name}.weight": layer.weight, f"{name}.bias": layer.bias}
        return tensors

    def _attend(self, asking: Tensor, state: Tensor, distances: Tensor | None, padding: Tensor, name: str) -> Tensor:
        def heads(source: Tensor, part: str) -> Tensor:
            projected = self._dense[f"{name}.{part}{'_proj' * self._relative}"](source)
            return projected.unflatten(-1, (self._config["num_attention_heads"], -1)).transpose(-2, -3)

        query, key, value = heads(asking, "query"), heads(state, "key"), heads(state, "value")
        scores = query @ key.mT
        if distances is not None:
            batch, count, rows, length = scores.shape
            apart = torch.arange(rows)[:, None] - torch.arange(length) + length - 1
            to_position = torch.einsum("bhid,hpd->bhip", query, heads(distances, "key"))
            from_position = torch.einsum("bhjd,hpd->bhjp", key, heads(distances, "query"))
            scores = scores + to_position.gather(-1, apart.expand(batch, count, -1, -1))
            scores = scores + from_position.gather(-1, apart.T.expand(batch, count, -1, -1)).mT
        scale = math.sqrt(query.shape[-1] * (3 if self._relative else 1))
        return ((scores / scale + padding).softmax(-1) @ value).transpose(1, 2).flatten(2)

    def _norm(self, source: Tensor, name: str) -> Tensor:
        scale, shift = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(source, scale.shape, scale, shift, self._config["layer_norm_eps"])
