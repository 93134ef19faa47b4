"""Between a response and its events. The last event carries the whole response."""

import re
from collections.abc import Iterator, Sequence

from askonce.providers.base import Event, Folded, Json, MalformedError
from askonce.providers.parsing import compact, expect, pick, with_changes
from askonce.providers.sse import event_of, kind_of, payload_of

_WHOLE = ("response.completed", "response.incomplete")
TERMINAL = (*_WHOLE, "response.failed", "error")
_CARRY_RESPONSE = (*_WHOLE, "response.created", "response.queued", "response.in_progress")

# Events that say nothing which the last one does not.
_KNOWN = re.compile(
    r"ping|keepalive|response\.(created|queued|in_progress|output_text\.annotation\.added"
    r"|(output_item|content_part|reasoning_summary_part)\.(added|done)"
    r"|(output_text|refusal|reasoning_text|reasoning_summary_text|function_call_arguments|custom_tool_call_input)"
    r"\.(delta|done)"
    r"|(web|file)_search_call\.(in_progress|searching|completed))"
)
# For each type of item or part whose text comes in deltas: its events' name, and the member with the text.
_CALL_TEXT = {
    "function_call": ("function_call_arguments", "arguments"),
    "custom_tool_call": ("custom_tool_call_input", "input"),
}
_PART_TEXT = {
    "output_text": ("output_text", "text"),
    "refusal": ("refusal", "refusal"),
    "reasoning_text": ("reasoning_text", "text"),
    "summary_text": ("reasoning_summary_text", "text"),
}
_PART_EVENTS = {"summary": "reasoning_summary_part", "content": "content_part"}

_Step = tuple[str, Json]


def fold(events: Sequence[Event]) -> Folded:
    content = [event for event in events if event.data != "[DONE]"]
    kinds = [kind_of(event) for event in content]
    if not kinds or kinds[-1] not in _WHOLE or any(kind in TERMINAL for kind in kinds[:-1]):
        raise MalformedError("the stream failed or was cut short")
    known = [bool(_KNOWN.fullmatch(kind or "")) for kind in kinds[:-1]]
    # Every known event is read, since one that is broken would fail the client at each replay.
    read = [(kind, payload_of(event)) for kind, event, is_known in zip(kinds, content, known, strict=False) if is_known]
    done = [payload["item"] for kind, payload in read if kind == "response.output_item.done"]
    reply = expect(payload_of(content[-1])["response"], dict, "the response")
    reply["output"] = reply.get("output") or done  # some servers do not repeat it
    return Folded(reply, all(known) and len(reply["output"]) >= len(done))


def unfold(reply: Json, framing: str) -> list[Event] | None:
    if f"response.{reply['status']}" not in _WHOLE:
        return None
    unknown_yet = dict.fromkeys(pick(reply, "usage", "completed_at", "incomplete_details"))
    opening = {"response": {**reply, **unknown_yet, "status": "in_progress", "output": []}}
    steps: list[_Step] = [("created", opening), ("in_progress", opening)]
    for index, item in enumerate(expect(reply["output"], list, "output")):
        steps += _item_steps(index, item)
    steps.append((reply["status"], {"response": reply}))
    return [
        event_of({"type": f"response.{name}", **members, "sequence_number": number})
        for number, (name, members) in enumerate(steps)
    ]


def with_members(events: Sequence[Event], members: Json) -> list[Event]:
    def changed(event: Event) -> Event:
        payload = payload_of(event)
        after = {**payload, "response": with_changes(payload["response"], members)}
        return event if after == payload else event._replace(data=compact(after))

    return [changed(event) if kind_of(event) in _CARRY_RESPONSE else event for event in events]


def _item_steps(index: int, item: Json) -> Iterator[_Step]:
    where = {"item_id": item.get("id"), "output_index": index}
    opening = {**item, **dict.fromkeys(pick(item, "status"), "in_progress")}
    inner: list[_Step] = []
    if item["type"] in _CALL_TEXT:
        name, member = _CALL_TEXT[item["type"]]
        opening[member] = ""
        inner.append((f"{name}.delta", {**where, "delta": item[member]}))
        inner.append((f"{name}.done", {**where, **pick(item, "name", member)}))
    elif item["type"] in ("message", "reasoning"):
        for member, name in _PART_EVENTS.items():
            for place, part in enumerate(item.get(member) or ()):
                opening[member] = []
                inner += _part_steps(name, {**where, f"{member}_index": place}, part)
    yield "output_item.added", {"output_index": index, "item": opening}
    yield from inner
    yield "output_item.done", {"output_index": index, "item": item}


def _part_steps(part_name: str, where: Json, part: Json) -> Iterator[_Step]:
    if part["type"] in _PART_TEXT:
        name, member = _PART_TEXT[part["type"]]
        emptied: Json = {listed: [] for listed in pick(part, "annotations", "logprobs")}
        logprobs = {"logprobs": part.get("logprobs") or []} if name == "output_text" else {}
        yield f"{part_name}.added", {**where, "part": {**part, **emptied, member: ""}}
        yield f"{name}.delta", {**where, "delta": part[member], **logprobs}
        for place, annotation in enumerate(part.get("annotations") or ()):
            yield "output_text.annotation.added", {**where, "annotation_index": place, "annotation": annotation}
        yield f"{name}.done", {**where, member: part[member], **logprobs}
    else:
        yield f"{part_name}.added", {**where, "part": part}
    yield f"{part_name}.done", {**where, "part": part}
