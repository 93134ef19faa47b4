"""What the servers that copy OpenAI's list of models say there of each model's weights."""

from askonce.providers.base import Json
from askonce.providers.parsing import BLANKS, objects_at, omit, text_at

# vLLM gives the path in `root`, and llama.cpp the sizes in `meta`. Both put the present time in `created`.
_OF_WEIGHTS = "root parent path model_path meta digest sha sha256 hash revision version quantization size".split()


def weights_in(listing: Json) -> dict[str, Json]:
    """Maps each model's name to what is said of its weights, which may be nothing."""
    found = {}
    for model in objects_at(listing, "data"):
        name = text_at(model, "id")
        said = {member: model[member] for member in _OF_WEIGHTS if model.get(member) not in (*BLANKS, name)}
        if isinstance(said.get("meta"), dict):
            said["meta"] = omit(said["meta"], "n_ctx")  # how the server was started
        found[name] = said
    return found


def is_llama_cpp(listing: Json) -> bool:
    """It serves a single model, whose file and template are told at `/props`. Two fine-tunes have the same sizes."""
    return [(each.get("owned_by"), "meta" in each) for each in objects_at(listing, "data")] == [("llamacpp", True)]


def may_be_ollama(listing: Json) -> bool:
    """All its names have a tag."""
    return {":" in text_at(each, "id") for each in objects_at(listing, "data")} == {True}
