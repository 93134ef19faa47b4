"""A stand-in model that refunds an order in four steps, and an agent loop for it."""

import json
import random
import re
import secrets
import uuid

from askonce.providers import sse
from askonce.providers.registry import ANSWER_APIS
from demo.provider import Provider

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_RESULT = r'"role": "tool"|"function_call_output"|"tool_result"'


class Shop(Provider):
    """With tools, it finds the order, asks for its item and the policy at once, refunds it, and says so."""

    def __init__(self):
        super().__init__()
        self.random = random.Random(0)

    def _usual(self, request, number):
        if not (request.body and request.json.get("tools")):
            return super()._usual(request, number)
        body, route = request.json, request.path.removeprefix("/v1")
        before = self.conversations[body["previous_response_id"]] if body.get("previous_response_id") else []
        reply = super()._usual(request._replace(body=json.dumps(body | {"stream": False}).encode()), number)
        text = json.dumps([before, body])
        ids, (today, *_) = re.findall(UUID, text), re.findall(r"\d{4}-\d\d-\d\d", text)
        order = next(iter(re.findall(f"Order ({UUID})", text)), None)
        calls = {
            0: [("find_order", {"customer": ids[0]})],
            1: [("get_item", {"order": order}), ("get_policy", {"order": order})],
            3: [("refund", {"order": order, "day": today})],
        }.get(len(re.findall(_RESULT, text)), [])
        _put_in(reply, route, f"Refunded {order} on {today}.", calls)
        if route == "/responses":
            self.conversations[reply["id"]][-1:] = reply["output"]
        if not body.get("stream"):
            return reply
        return [
            sse.encode([piece]) for event in ANSWER_APIS[route].unfold(reply, "stream") for piece in self._cut(event)
        ]

    def _text(self, body, number):
        return "Done." if body.get("tools") else super()._text(body, number)

    def _cut(self, event):
        """A delta's text, in pieces that end anywhere."""
        payload = json.loads(event.data) if event.data.startswith("{") else {}
        delta = payload["choices"][0]["delta"] if payload.get("choices") else payload.get("delta")
        if isinstance(delta, dict) and delta.get("tool_calls"):
            for call in delta["tool_calls"]:
                whole = call["function"].get("arguments", "")
                delta["tool_calls"], call["function"]["arguments"] = [call], ""
                yield event._replace(data=json.dumps(payload))
                for piece in self._pieces(whole):
                    delta["tool_calls"] = [{"index": call["index"], "function": {"arguments": piece}}]
                    yield event._replace(data=json.dumps(payload))
            return
        holder, names = (
            (delta, ("content", "text", "partial_json")) if isinstance(delta, dict) else (payload, ["delta"])
        )
        name = next((each for each in names if holder.get(each)), None)
        if name is None:
            yield event
            return
        for piece in self._pieces(holder[name]):
            holder[name] = piece
            yield event._replace(data=json.dumps(payload))

    def _pieces(self, text):
        return re.findall(f".{{1,{self.random.randint(1, 9)}}}", text)


def _put_in(reply, route, text, calls):
    calls = [(f"call_{secrets.token_hex(12)}", name, given) for name, given in calls]
    if route == "/messages":
        blocks = [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in calls]
        reply["content"] = blocks or [{"type": "text", "text": text}]
        reply["stop_reason"] = "tool_use" if calls else "end_turn"
        return
    written = [(id, {"name": name, "arguments": json.dumps(given)}) for id, name, given in calls]
    if route == "/responses":
        reply["output"][0]["content"][0]["text"] = text
        items = [{"type": "function_call", "id": f"fc_{id[5:]}", "call_id": id, **call} for id, call in written]
        reply["output"] = items or reply["output"]
    else:
        listed = [{"id": id, "type": "function", "function": call} for id, call in written]
        message = {"content": None, "tool_calls": listed} if calls else {"content": text}
        ending = "tool_calls" if calls else "stop"
        reply["choices"] = [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": ending}]


class Agent:
    """One run, with values of its own. `api` may be "chain": Responses with `previous_response_id`."""

    def __init__(self, seed, policy="Within a month."):
        self.random, self.policy = random.Random(seed), policy
        self.customer, self.order = (str(uuid.UUID(int=self.random.getrandbits(128))) for _ in range(2))
        self.day = f"20{self.random.randint(30, 60)}-{self.random.randint(1, 12):02}-{self.random.randint(1, 28):02}"
        self.called, self.call_ids = [], []

    @property
    def expected(self):
        order = {"order": self.order}
        first, last = ("find_order", {"customer": self.customer}), ("refund", order | {"day": self.day})
        return [first, ("get_item", order), ("get_policy", order), last]

    def run(self, caller, api="chat", stream=False, own_ids=False):
        turns = [{"role": "user", "content": f"Today is {self.day}. Refund the last order of {self.customer}."}]
        more = {"tools": [{"type": "function" if api != "messages" else "custom", "name": "any"}]}
        while True:
            reply = self._ask(caller, "responses" if api == "chain" else api, turns, stream, more)
            text, calls, said = _read(reply)
            if not calls:
                return text
            self.called += [(name, given) for _, name, given in calls]
            self.call_ids += [id for id, _, _ in calls]
            results = [(id, self._result(name)) for id, name, _ in calls]
            self.random.shuffle(results)
            added = _result_turns(api, results)
            if api == "chain":
                turns, more["previous_response_id"] = added, reply["id"]
                continue
            written = json.dumps([*said, *added])
            for id, _ in results if own_ids else ():
                written = written.replace(id, f"mine_{secrets.token_hex(4)}")
            turns = turns + json.loads(written)

    def _result(self, name):
        return {"find_order": f"Order {self.order}", "get_policy": self.policy}.get(name, "A kettle.")

    def _ask(self, caller, api, turns, stream, more):
        _, reply = caller.open(turns, api, stream, **more)
        if not stream:
            return reply.to_dict()
        events = sse.parse(reply.response.read())
        route = "/chat/completions" if api == "chat" else f"/{api}"
        if api == "responses":  # its last event repeats the pieces, and a client may read either
            payloads = [json.loads(each.data) for each in events]
            pieces = "".join(each.get("delta", "") for each in payloads)
            items = payloads[-1]["response"]["output"]
            assert pieces == "".join(each.get("arguments") or each["content"][0]["text"] for each in items)
        return ANSWER_APIS[route].fold(events).reply


def _read(reply):
    """The text, the calls, and the turns to send back."""
    if "choices" in reply:
        message = reply["choices"][0]["message"]
        listed = message.get("tool_calls") or ()
        calls = [(each["id"], each["function"]["name"], each["function"]["arguments"]) for each in listed]
        return message.get("content"), [(id, name, json.loads(given)) for id, name, given in calls], [message]
    if "output" in reply:
        items = reply["output"]
        calls = [(each["call_id"], each["name"], json.loads(each["arguments"])) for each in items if "call_id" in each]
        return None if calls else items[0]["content"][0]["text"], calls, items
    blocks = reply["content"]
    calls = [(each["id"], each["name"], each["input"]) for each in blocks if each["type"] == "tool_use"]
    return blocks[0].get("text"), calls, [{"role": "assistant", "content": blocks}]


def _result_turns(api, results):
    if api == "chat":
        return [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]
    if api == "messages":
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in results]
        return [{"role": "user", "content": blocks}]
    return [{"type": "function_call_output", "call_id": id, "output": text} for id, text in results]
