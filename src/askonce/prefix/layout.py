"""A request as its provider reads it: tools, then system, then messages."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from askonce.core.text import digest, estimate_tokens, to_bytes
from askonce.prefix.rules import Lifetime, ModelRules, Rules
from askonce.providers import model_names
from askonce.providers.base import Json, MalformedError
from askonce.providers.parsing import MARKERS, omit

Path = tuple[str | int, ...]

# Changing one of these discards the cached conversation.
SETTINGS = (
    "thinking", "tool_choice", "speed", "output_config", "reasoning_effort", "reasoning", "verbosity", "text",
    "response_format", "parallel_tool_calls", "prompt_cache_key",
)  # fmt: skip

_TEXT = ("text", "input_text", "output_text")
_MEDIA = ("image", "image_url", "input_image", "input_audio", "file", "input_file")
_MEDIA_TOKENS = 1000
_RUNS = ("tool_use", "tool_result")  # consecutive blocks of one such kind count once in the lookback


class _Part(NamedTuple):
    """A tool, system block or content block of a request, before it is measured and hashed."""

    section: str
    path: Path
    role: str
    node: Any
    message: Any = None  # the message that it ends, on which gateways also take a marker


@dataclass(slots=True)
class Block:
    """One unit of a request's prompt, as the provider's cache sees it."""

    section: str
    path: Path  # to a string or an object
    role: str
    kind: str
    text: str
    markable: bool
    marker: str | None  # the name of its lifetime; empty for the default
    position: int
    end: int  # estimated tokens up to and with this block
    prefix: bytes  # equal for two blocks only if all up to them is equal, the model too

    @property
    def where(self) -> str:
        return json_path(self.path)


@dataclass(slots=True)
class Layout:
    """A request as a list of blocks, in the order in which the provider caches them."""

    api: str
    model: str
    vendor: str  # who made the model or, if its name does not say, whose API this is
    rules: ModelRules
    blocks: list[Block]
    settings: Json
    # Where the provider writes: by block, the name of the lifetime. The caller's markers, and those it implies.
    breakpoints: dict[int, str]
    free_slots: int
    retention: str | None  # the name of the lifetime that the request as a whole asks for
    uncached: list[Block]  # read after the blocks, and never cached

    @property
    def lifetimes(self) -> dict[int, Lifetime]:
        """The lifetime of each breakpoint, by block."""
        return {at: lifetime for at, name in self.breakpoints.items() if (lifetime := self.rules.lifetime(name))}

    @property
    def ttl(self) -> float:
        """How many seconds the provider keeps the longest-lived of this request's prefixes."""
        lifetimes = self.lifetimes.values() or [self.rules.lifetime(self.retention)]
        return max((each.seconds for each in lifetimes if each), default=0)

    @property
    def tokens(self) -> int:
        return next((blocks[-1].end for blocks in (self.uncached, self.blocks) if blocks), 0)

    @property
    def head(self) -> int:
        """How many blocks come before the conversation."""
        return next((at for at, block in enumerate(self.blocks) if block.section == "messages"), len(self.blocks))

    def tokens_before(self, index: int) -> int:
        return self.blocks[index - 1].end if index > 0 else 0


def lay_out(request: Json, rules: Rules, api: str | None = None) -> Layout:
    """Raises MalformedError unless it is a Chat Completions, Responses or Messages request."""
    if api not in (None, "chat", "responses", "messages"):
        raise MalformedError(f"the order in which {api} requests are cached is not known")
    try:
        return _lay_out(request, rules, api or api_of(request))
    except (TypeError, AttributeError, KeyError, RecursionError) as error:
        raise MalformedError("it is not shaped like a Chat Completions, Responses or Messages request") from error


def api_of(request: Json) -> str:
    if "messages" not in request:
        if "input" not in request:
            raise MalformedError("it has neither `messages` nor `input`")
        return "responses"
    messages, tools = request["messages"], request.get("tools") or ()
    if "system" in request or "cache_control" in request or any("input_schema" in tool for tool in tools):
        return "messages"
    openai_only = any("function" in tool for tool in tools) or any(
        message.get("role") in ("developer", "tool") or "tool_calls" in message for message in messages
    )
    opens_with_system = bool(messages) and messages[0].get("role") == "system"
    parts = (part for message in messages if isinstance(message.get("content"), list) for part in message["content"])
    anthropic = "claude" in str(request.get("model")) or any(
        part.get("type") in _RUNS or "cache_control" in part for part in parts
    )
    return "messages" if anthropic and not (openai_only or opens_with_system) else "chat"


def json_path(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")


def value_at(root: Any, path: Path) -> Any:
    for step in path:
        root = root[step]
    return root


def with_value(root: Any, path: Path, value: Any) -> Any:
    """A copy with `value` at `path`. Everything else is shared with the original."""
    if not path:
        return value
    changed = root.copy()
    changed[path[0]] = with_value(root[path[0]], path[1:], value)
    return changed


def _lay_out(request: Json, rules: Rules, api: str) -> Layout:
    model = str(request.get("model", ""))
    model_rules = rules.of(api, model)
    vendor = model_names.read(model).maker or ("anthropic" if api == "messages" else "openai")
    like_anthropic = api == "messages" or vendor == "anthropic"
    settings = {name: request[name] for name in SETTINGS if request.get(name) is not None}
    blocks: list[Block] = []
    prefix, end, position = hashlib.blake2b(to_bytes(model), digest_size=16), 0, 0
    for part in _parts(request, api, model_rules.instructions_last):
        kind, text, tokens = _render(part)
        if part.section == "messages" and not (blocks and blocks[-1].section == "messages"):
            prefix.update(json.dumps(settings, sort_keys=True).encode())
        position += not (blocks and kind in _RUNS and blocks[-1].kind == kind)
        end += tokens
        prefix.update(to_bytes(f"{part.role} {len(text)} {text}"))
        markable, marker = _markable(part, kind, text, api, like_anthropic), _marker(part.node, part.message)
        blocks.append(
            Block(part.section, part.path, part.role, kind, text, markable, marker, position, end, prefix.digest())
        )

    uncached = [block for block in blocks if block.section == "uncached"]
    del blocks[len(blocks) - len(uncached) :]

    options = request.get("prompt_cache_options") or {}
    inherited = "" if like_anthropic else str(options.get("ttl") or "")  # by each marker that names no lifetime
    breakpoints = {at: block.marker or inherited for at, block in enumerate(blocks) if block.marker is not None}
    used, implied = len(breakpoints), _marker(request) if like_anthropic else None
    if model_rules.breakpoints == "implicit" and options.get("mode") != "explicit":
        implied = inherited
    last = next((at for at in reversed(range(len(blocks))) if blocks[at].markable), None)
    if implied is not None and last is not None:
        breakpoints.setdefault(last, implied)
        used += 1
    retention = inherited if model_rules.takes_markers else str(request.get("prompt_cache_retention") or inherited)
    free = model_rules.slots - used
    return Layout(api, model, vendor, model_rules, blocks, settings, breakpoints, free, retention or None, uncached)


def _parts(request: Json, api: str, instructions_last: bool) -> Iterator[_Part]:
    for at, tool in enumerate(request.get("tools") or ()):
        if not tool.get("defer_loading"):
            yield _Part("tools", ("tools", at), "tool definition", tool)
    yield from _content("system", ("system",), "system", request.get("system"))
    if not instructions_last:
        yield from _content("system", ("instructions",), "system", request.get("instructions"))
    yield from _turns(request, api)
    if instructions_last:
        yield from _content("uncached", ("instructions",), "system", request.get("instructions"))


def _turns(request: Json, api: str) -> Iterator[_Part]:
    name = "input" if api == "responses" else "messages"
    if isinstance(request[name], str):
        yield _Part("messages", (name,), "user", request[name])
        return
    section = "system"
    for at, message in enumerate(request[name]):
        role = message.get("role")
        if role not in ("system", "developer") or api == "messages":
            section = "messages"
        if role is None:
            yield _Part(section, (name, at), "item", message)
            continue
        parts = list(_content(section, (name, at, "content"), role, message.get("content")))
        for number, call in enumerate(message.get("tool_calls") or ()):
            parts.append(_Part(section, (name, at, "tool_calls", number), role, call))
        yield from parts[:-1]
        yield from (part._replace(message=message) for part in parts[-1:])


def _content(section: str, path: Path, role: str, content: Any) -> Iterator[_Part]:
    if isinstance(content, str):
        yield _Part(section, path, role, content)
    else:
        yield from (_Part(section, (*path, at), role, part) for at, part in enumerate(content or ()))


def _render(part: _Part) -> tuple[str, str, int]:
    node = part.node
    kind = "text" if isinstance(node, str) else node.get("type") or "tool"
    if kind in _TEXT:
        text = node if isinstance(node, str) else node["text"]
        return "text", text, estimate_tokens(text)
    # The order of a block's own keys is lost in parsing. Within a schema or a tool's input, the model reads it.
    bare = {key: node[key] for key in sorted(node) if key not in MARKERS and node[key] is not None}
    if isinstance(bare.get("content"), list):
        bare["content"] = [omit(each, *MARKERS) for each in bare["content"]]
    text = json.dumps(bare, ensure_ascii=False)
    encoded = isinstance(bare.get("source"), dict) and bare["source"].get("type") != "text"
    if kind in _MEDIA or encoded:
        return kind, f"({kind} {digest(text)})", _MEDIA_TOKENS
    return kind, text, estimate_tokens(text)


def _markable(part: _Part, kind: str, text: str, api: str, like_anthropic: bool) -> bool:
    if not text.strip():
        return False
    if api == "messages":
        return kind not in ("thinking", "redacted_thinking")
    in_message = "content" in part.path or part.path == ("input",)
    return in_message and (like_anthropic or part.role != "assistant")


def _marker(node: Any, message: Any = None) -> str | None:
    inner = node.get("content") if isinstance(node, dict) and node.get("type") == "tool_result" else None
    for holder in (node, *(inner if isinstance(inner, list) else ()), message):
        for name in MARKERS if isinstance(holder, dict) else ():
            if isinstance(marker := holder.get(name), dict):
                return str(marker.get("ttl") or "")
    return None
