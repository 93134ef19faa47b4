"""OpenAI's Responses."""

from collections.abc import Callable

from askonce.providers import parsing
from askonce.providers.base import AnswerApi, Event, Json, ParsedRequest
from askonce.providers.openai import responses_state, responses_stream
from askonce.providers.openai.vendor import OPENAI
from askonce.providers.parsing import count_at, expect, omit, pick
from askonce.providers.sse import kind_of
from askonce.providers.usage import usage_in
from askonce.rules.request import Choice, Ending, ParsedReply

_STATEFUL = ("previous_response_id", "conversation", "background", "prompt")
_CLIENT_TOOLS = ("function", "custom", "computer", "computer_use_preview", "local_shell", "apply_patch")
_GIVEN = ("arguments", "input", "action", "actions", "operation")  # what a call asks for, by its kind
_SERVER_CALLS = ("web_search_call", "file_search_call", "code_interpreter_call", "mcp_call", "x_search_call")
_ECHOED = ("instructions", "prompt_cache_key", "safety_identifier", "user")
# With the settings that a response repeats. Each is in the key, or is put in again for each hit.
_OF_THE_ANSWER = f"""id object created_at completed_at status incomplete_details model output_text usage service_tier
    background max_output_tokens max_tool_calls parallel_tool_calls reasoning store temperature text tool_choice tools
    top_logprobs top_p truncation frequency_penalty presence_penalty metadata {" ".join(_ECHOED)}"""
_INCOMPLETE: dict[str, Ending] = {"max_output_tokens": "cut", "content_filter": "refused"}


class Responses(AnswerApi):
    """The Responses API."""

    name = "responses"
    vendor = OPENAI
    path = "/responses"
    keeps_replies = True
    usage = staticmethod(usage_in)
    fold = staticmethod(responses_stream.fold)
    unfold = staticmethod(responses_stream.unfold)
    with_members = staticmethod(responses_stream.with_members)

    def parse_request(self, request: Json) -> ParsedRequest:
        items = responses_state.items_of(request)
        turns = [_plain_item(item) for item in items]
        traits = parsing.traits_of(request, turns, _STATEFUL, _runs_on_client)
        if any(map(responses_state.referred_id, items)):
            traits["provider state"] = "an item reference"
        parsed = parsing.split_request(request, "input", turns, _is_tool_result, traits, system_field="instructions")
        echo = {name: request.get(name) for name in _ECHOED} | {"metadata": request.get("metadata") or {}}
        return parsed._replace(echo=echo | pick(request, "prompt_cache_retention"))

    def parse_reply(self, reply: Json, request: ParsedRequest) -> ParsedReply:
        if reply.get("error"):
            return ParsedReply(())
        items = expect(reply["output"], list, "output")
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        text = "".join(part["text"] for part in parts if part["type"] == "output_text")
        calls = [
            f"{item.get('name', item['type'])}({next((item[name] for name in _GIVEN if name in item), '')})"
            for item in items
            if item["type"] not in ("message", "reasoning")
        ]
        ending: Ending = "finished" if reply.get("status") == "completed" else "unfinished"
        if reply.get("status") == "incomplete":
            ending = _INCOMPLETE.get((reply.get("incomplete_details") or {}).get("reason", ""), "unfinished")
        refusals = [part["refusal"] for part in parts if part["type"] == "refusal"]
        if refusals and ending != "unfinished":
            ending, text = "refused", "".join(refusals)
        tokens, limit = count_at(reply, "usage", "output_tokens"), request.formats.limit
        if ending == "finished" and tokens >= limit > 0:  # llama.cpp calls a cut answer complete
            ending = "cut"
        signs = parsing.signs_in(reply, ran_tool=any(item["type"] in _SERVER_CALLS for item in items))
        return parsing.parsed_reply([Choice(text, ending, calls)], tokens, signs)

    def blank(self, model: str, id: str, at: int) -> Json:
        usage: Json = dict.fromkeys(("input_tokens", "output_tokens", "total_tokens"), 0)
        usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        tools = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        return {"object": "response", "created_at": at, "model": model, "error": None, "usage": usage, **tools}

    def with_text(self, reply: Json, text: str, new_id: Callable[[], str]) -> Json:
        """The ids are askonce's own, since what the provider keeps under the old ones is the old answer."""
        own = responses_state.OWN_MARK + new_id()
        part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
        item = {"type": "message", "id": f"msg{own}", "role": "assistant", "status": "completed", "content": [part]}
        ending = {"status": "completed", "incomplete_details": None}
        return {**parsing.omit(reply, "output_text"), "id": f"resp{own}", "output": [item], **ending}

    def answer_only(self, reply: Json, new_id: Callable[[], str]) -> Json:
        """The provider ties a message's id to the reasoning before it, and to the first caller's conversation."""
        items = parsing.only_parts(reply["output"], {"message": "role status phase content"})
        for item in items:
            item["id"] = f"msg{responses_state.OWN_MARK}{new_id()}"
            item["content"] = parsing.only_parts(item["content"], {"output_text": "text annotations logprobs"})
        return parsing.only(reply, _OF_THE_ANSWER, output=items)

    def is_terminal(self, event: Event) -> bool:
        return kind_of(event) in responses_stream.TERMINAL


def _runs_on_client(tool: Json) -> bool:
    kind = tool.get("type")
    if kind == "namespace":
        return all(map(_runs_on_client, tool["tools"]))
    if kind == "shell":
        return bool((tool.get("environment") or {}).get("type") == "local")
    return kind in _CLIENT_TOOLS or (kind in ("tool_search", "video_read") and tool.get("execution") == "client")


def _plain_item(item: Json) -> Json:
    """Items other than messages keep their ids: a reasoning item may be known to the provider by nothing else."""
    if item.get("status") == "completed":
        item = omit(item, "status")
    if "role" in item:
        return parsing.plain_message(omit(item, "type") if item.get("type") == "message" else item)
    if not _is_tool_result(item):
        return parsing.without_noise(item)
    plain = {name: value for name, value in item.items() if value is not None}
    if item["type"] in ("function_call_output", "custom_tool_call_output"):
        plain["output"] = parsing.plain_parts(item.get("output"))
    return plain


def _is_tool_result(item: Json) -> bool:
    return str(item.get("type")).endswith(("_output", "_response"))
