"""Finding a model's files in a folder or the Hugging Face cache, and downloading them."""

import hashlib
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from askonce.config import catalog
from askonce.core.text import digest

# In order of preference.
WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx", "model.safetensors")
ADAPTERS = Path(__file__).with_name("adapters")
GRAPH_VERSION = 1
_HUB_REVISION = re.compile(r"models--[^/]+/snapshots/[\da-f]{40}/.+")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class ModelFiles(NamedTuple):
    """Where the files of one model are."""

    weights: Path
    tokenizer: Path
    config: Path | None
    pooling: Path | None
    adapter: Path | None

    @property
    def is_adapted_reranker(self) -> bool:
        return self.adapter is not None and self.adapter.stem == "reranker"

    def graph(self) -> Path:
        """The ONNX file. From safetensors it is built once, and kept in the Hugging Face cache."""
        if self.weights.suffix == ".onnx":
            return self.weights
        from huggingface_hub import cached_assets_path

        status = self.weights.stat()
        adapted = hashlib.sha256(self.adapter.read_bytes()).hexdigest() if self.adapter else ""
        # A revision's files never change, and copying the cache to an image or another machine changes paths and times.
        revision = _HUB_REVISION.search(self.weights.as_posix())
        origin = revision[0] if revision else f"{self.weights.resolve()} {status.st_mtime_ns}"
        source = digest(f"{origin} {status.st_size} {adapted}")
        built = cached_assets_path("askonce", "onnx", str(GRAPH_VERSION)) / f"{source}.onnx"
        if not built.exists():
            from filelock import FileLock

            from askonce.models.onnx_graph import build

            if self.config is None:
                raise FileNotFoundError("safetensors weights need their config.json")
            # Converting takes a gigabyte of memory, so of several processes that start together only one does it.
            with FileLock(built.with_suffix(".lock")):
                if not built.exists():
                    build(self.weights, self.config, unfinished := built.with_suffix(".partial"), self.adapter)
                    unfinished.replace(built)
        return built


def obtain(name: str, may_download: bool) -> ModelFiles | None:
    return find(name) or (download(name) if may_download else None)


def find(name: str) -> ModelFiles | None:
    """The files on this machine, found without the network. None if they have to be downloaded."""
    folder = Path(name).expanduser()
    # The working directory may be a stranger's project, which must not supply a default model.
    if name not in catalog.REVISIONS and folder.is_dir():
        adapted = _adapter_for(folder / "model.safetensors") is not None
        if files := _collect(lambda file: folder / file if (folder / file).is_file() else None, adapted):
            return files
        raise FileNotFoundError(f"the folder must hold tokenizer.json and one of {', '.join(WEIGHTS)}")
    if not _HUB_NAME.fullmatch(name):
        raise FileNotFoundError("it is neither a folder nor a Hugging Face name such as owner/model")
    # The cache's layout is documented, and importing the code that reads it would bring an HTTP client along.
    from huggingface_hub.constants import HF_HUB_CACHE

    copy = Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}")

    def cached(revision: str | None, file: str) -> Path | None:
        if revision is None and (main := copy / "refs" / "main").is_file():
            revision = main.read_text("utf-8")
        return at if revision and (at := copy / "snapshots" / revision / file).is_file() else None

    # A copy of another revision that is already here goes on working.
    copies = (_collect(partial(cached, each), name in catalog.ADAPTED) for each in (catalog.REVISIONS.get(name), None))
    return next(filter(None, copies), None)


def download(name: str) -> ModelFiles:
    from askonce.models.download import fetching

    with fetching(name, catalog.REVISIONS.get(name)) as fetch:
        if files := _collect(fetch, name in catalog.ADAPTED):
            return files
    raise FileNotFoundError(f"it must offer tokenizer.json and one of {', '.join(WEIGHTS)}")


def _collect(locate: Callable[[str], Path | None], adapted: bool) -> ModelFiles | None:
    """An adapter cannot be merged into an ONNX file, so a model that has one needs its safetensors."""
    # The weights come last, so that a download cut short never looks complete.
    tokenizer, config, pooling = map(locate, ("tokenizer.json", "config.json", "1_Pooling/config.json"))
    weights = next(filter(None, map(locate, WEIGHTS[-1:] if adapted else WEIGHTS)), None) if tokenizer else None
    return ModelFiles(weights, tokenizer, config, pooling, _adapter_for(weights)) if weights and tokenizer else None


def _adapter_for(weights: Path) -> Path | None:
    """A base model is known by its weights, so a copy in a folder gets its adapter too."""
    if weights.suffix != ".safetensors" or not weights.is_file():
        return None
    from safetensors import safe_open

    with safe_open(weights, "np") as file:
        classifier = [file.get_tensor(name).tobytes() for name in sorted(file.keys()) if name.startswith("classifier.")]
    name = catalog.ADAPTERS.get(hashlib.sha256(b"".join(classifier)).hexdigest()[:16])
    return ADAPTERS / f"{name}.safetensors" if name else None
