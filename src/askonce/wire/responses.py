"""OpenAI's Responses."""

from collections.abc import Sequence

from askonce.wire import asking, responses_stream
from askonce.wire.api import Ask, Event, Folded, Json, Vendor, Verdict
from askonce.wire.shapes import expect, kind_of, omit, reads
from askonce.wire.verdicts import FAILED, Ending, tokens_of, verdict_of

_STATEFUL = ("previous_response_id", "conversation", "background", "prompt")
_CLIENT_TOOLS = ("function", "custom", "computer", "computer_use_preview", "local_shell", "apply_patch")
_INCOMPLETE: dict[str, Ending] = {"max_output_tokens": "cut", "content_filter": "refused"}


class Responses:
    name = "responses"
    vendor: Vendor = "openai"
    path = "/responses"

    @reads("the request")
    def split(self, request: Json) -> Ask:
        given = request.get("input")
        if isinstance(given, str):
            given = [{"role": "user", "content": given}]
        items: list[Json] = expect([] if given is None else given, list, "input")
        bypass = asking.common_bypass(request, _STATEFUL, _runs_on_client)
        if any("role" not in item and item.get("type") in (None, "item_reference") for item in items):
            bypass = "it depends on state that the provider keeps (an item reference)"
        elif not all(_runs_on_client(tool) for item in items for tool in item.get("tools") or ()):
            bypass = asking.SERVER_TOOL
        turns = [_plain_item(item) for item in items]
        return asking.ask_of(request, "input", turns, _is_tool_result, bypass, system_field="instructions")

    @reads("the reply")
    def judge(self, reply: Json) -> Verdict:
        if reply.get("error"):
            return FAILED
        items = expect(reply["output"], list, "output")
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        text = "".join(part["text"] for part in parts if part["type"] == "output_text")
        calls = [
            f"{item.get('name', item['type'])}({item.get('arguments', item.get('input', ''))})"
            for item in items
            if item["type"] not in ("message", "reasoning")
        ]
        ending: Ending = "finished" if reply.get("status") == "completed" else "unfinished"
        if reply.get("status") == "incomplete":
            ending = _INCOMPLETE.get((reply.get("incomplete_details") or {}).get("reason", ""), "unfinished")
        refusals = [part["refusal"] for part in parts if part["type"] == "refusal"]
        if refusals and ending != "unfinished":
            ending, text = "refused", "".join(refusals)
        return verdict_of(ending, text, calls, tokens_of(reply, "output_tokens"))

    def is_terminal(self, event: Event) -> bool:
        return kind_of(event) in responses_stream.TERMINAL

    @reads("the stream")
    def fold(self, events: Sequence[Event]) -> Folded:
        return responses_stream.fold(events)

    @reads("the reply")
    def unfold(self, reply: Json, framing: str) -> list[Event] | None:
        return responses_stream.unfold(reply)

    def reframe(self, events: Sequence[Event], framing: str) -> list[Event]:
        return list(events)  # there is only one stream framing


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
        return asking.plain_message(omit(item, "type") if item.get("type") == "message" else item)
    if not _is_tool_result(item):
        return asking.without_noise(item)
    plain = {name: value for name, value in item.items() if value is not None}
    if item["type"] in ("function_call_output", "custom_tool_call_output"):
        plain["output"] = asking.plain_parts(item.get("output"))
    return plain


def _is_tool_result(item: Json) -> bool:
    return str(item.get("type")).endswith(("_output", "_response"))
