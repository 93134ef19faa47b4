"""What a reply says is to be billed, in any vendor's names."""

from collections.abc import Iterator
from itertools import groupby

from askonce.providers.base import Json, Usage
from askonce.providers.parsing import count_at, objects_at, terms_of, text_at

# Anthropic's top-level counts leave out every other kind of iteration, such as a compaction or an advisor's.
_ANSWERING = ("message", "fallback_message")
# A refusal before any output reports its tokens, but is billed only in these categories.
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")
_NOTHING = Usage(0, 0)


def usage_in(reply: Json) -> Usage | None:
    usage = reply.get("usage")
    whole, iterations = _counts(usage, reply.get("timings")), objects_at(usage, "iterations")
    answering = [_iteration(each, whole) for each in iterations if text_at(each, "type") in _ANSWERING]
    others = [_iteration(each, _NOTHING) for each in iterations if text_at(each, "type") not in _ANSWERING]
    if not any(each.prompt for each in (whole, *answering, *others)):
        return None
    billed = (*_billed(answering or [whole], reply), *others)
    # Opening a page that a search found is not another search.
    items = [item for item in objects_at(reply, "output") if text_at(item, "action", "type") in ("", "search")]
    kinds = [item.get("type") for item in items]
    return whole._replace(
        iterations=() if billed == (whole,) else billed or (_NOTHING,),
        terms=terms_of(usage).otherwise(terms_of(reply)),
        web_searches=count_at(usage, "server_tool_use", "web_search_requests") or kinds.count("web_search_call"),
        file_searches=kinds.count("file_search_call"),
    )


def _counts(usage: object, timings: object = None) -> Usage:
    """The counts have OpenAI's names or Anthropic's. Compatible servers mix the two, and several add their own."""
    is_chat = isinstance(usage, dict) and "prompt_tokens" in usage
    sides = {"input": "prompt", "output": "completion"} if is_chat else {"input": "input", "output": "output"}
    details = f"{sides['input']}_tokens_details"
    # Anthropic's input_tokens leaves these two out.
    read, written = count_at(usage, "cache_read_input_tokens"), count_at(usage, "cache_creation_input_tokens")
    prompt = count_at(usage, "prompt_tokens") or count_at(usage, "input_tokens") + read + written
    read = read or count_at(usage, details, "cached_tokens") or count_at(usage, "prompt_cache_hit_tokens")
    read = read or count_at(timings, "cache_n")
    prompt = prompt or read + count_at(timings, "prompt_n")
    written = written or count_at(usage, details, "cache_write_tokens")
    written = written or count_at(usage, details, "cache_creation_tokens")
    long = (
        count_at(usage, details, "cache_write_tokens_details", "ttl_12h_tokens")
        or count_at(usage, "cache_write_tokens_details", "ttl_12h_tokens")
        or count_at(usage, "cache_creation", "ephemeral_1h_input_tokens")
        or count_at(usage, details, "cache_creation_token_details", "ephemeral_1h_input_tokens")
    )
    read = min(read, prompt)  # no part may exceed the whole
    written = min(written, prompt - read)
    long = min(long, written)
    output = count_at(usage, "output_tokens") or count_at(usage, "completion_tokens")
    media = tuple(
        (f"{side}_{name}", tokens)
        for side, spelled in sides.items()
        for name in ("audio_tokens", "image_tokens")
        if (tokens := count_at(usage, f"{spelled}_tokens_details", name))
    )
    return Usage(prompt, output, read, written - long, long, media=media)


def _iteration(iteration: Json, whole: Usage) -> Usage:
    counts = _counts(iteration)._replace(model=text_at(iteration, "model"))
    if iteration.get("cache_creation") or not whole.written_long:
        return counts
    # It does not say how long its writes last, and the total does.
    long = counts.written * whole.written_long // (whole.written + whole.written_long)
    return counts._replace(written=counts.written - long, written_long=long)


def _billed(answering: list[Usage], reply: Json) -> Iterator[Usage]:
    """Each model that declined is followed by a `fallback` block, or by the end of the message."""
    handovers = [block for block in objects_at(reply, "content") if block.get("type") == "fallback"]
    refusals = [text_at(block, "trigger", "category") for block in handovers]
    if reply.get("stop_reason") == "refusal":
        refusals.append(text_at(reply, "stop_details", "category"))
    for at, (_, group) in enumerate(groupby(answering, key=lambda each: each.model)):
        attempt = list(group)
        if at >= len(refusals) or refusals[at] in _BILLED_REFUSALS or any(each.output for each in attempt):
            yield from attempt
