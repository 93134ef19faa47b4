"""Requests as a program would send them, on each of the three APIs."""

MODELS = {"messages": "claude-sonnet-4-5", "chat": "gpt-4o", "responses": "gpt-5.4", "marked": "gpt-5.6"}
MANUAL = "\n".join(f"Rule {n}: goods from aisle {n * 7} may be returned within {n + 9} days." for n in range(160))
QUESTIONS = ["Can I return a kettle?", "Who pays for postage?", "My lamp arrived broken.", "Do gift cards expire?"]
MARK = {"cache_control": {"type": "ephemeral"}}
OPENAI_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}


def body(api, system=MANUAL, turns=("Hello",), *, marked=True, tools=(), **extra):
    """`marked` as an API is Chat Completions on a model that takes breakpoints. Turns alternate, the user's first."""
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(turns)]
    schema = {"type": "object", "properties": {"query": {"type": "string"}}}
    described = [{"name": name, "description": f"Use this to {name} an order."} for name in tools]
    if api == "messages":
        request = {"system": [{"type": "text", "text": system, **MARK}] if marked else system, "messages": messages}
        listed = [tool | {"input_schema": schema} for tool in described]
    elif api == "responses":
        request = {"instructions": system, "input": messages}
        listed = [tool | {"type": "function", "parameters": schema} for tool in described]
    else:
        content = [{"type": "text", "text": system, **OPENAI_MARK}] if marked and api == "marked" else system
        request = {"messages": [{"role": "system", "content": content}, *messages]}
        listed = [{"type": "function", "function": tool | {"parameters": schema}} for tool in described]
    return {"model": MODELS[api], **request, **({"tools": listed} if tools else {}), **extra}


def conversation(api, length, topic="kettle", **extra):
    turns = [f"Message {n} about my {topic}, which still does not work." for n in range(2 * length)]
    rolling = MARK if api == "messages" else {}
    return [body(api, turns=turns[: 2 * n + 1], **rolling, **extra) for n in range(length)]


def timed(requests, gap):
    return [{"request": request, "time": 1_790_000_000 + at * gap} for at, request in enumerate(requests)]


def reply(api, read, prompt=2400):
    if api == "messages":
        return {"usage": {"input_tokens": prompt - read, "cache_read_input_tokens": read}}
    name = "input_tokens" if api == "responses" else "prompt_tokens"
    return {"usage": {name: prompt, f"{name}_details": {"cached_tokens": read}}}
