"""Rows that keep a call in columns: a plain log, a data set, or an export from Langfuse or LiteLLM."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from askonce.files.records import Columns, Unread, is_blank, normalised
from askonce.logs.call import FAILED, OTHER_REQUESTS, LeftOutError, LoggedCall, json_object, unquoted, with_integers
from askonce.logs.messages import api_of_reply, as_text, messages_in, reply_of, turns, with_tools_apart
from askonce.logs.times import parse_time
from askonce.providers.base import Json, MalformedError
from askonce.providers.parsing import omit

# All of these that a row has make up its prompt, in this order.
_PARTS = {
    "instruction": ("instruction", "task"),
    "prompt": ("prompt", "question", "query", "user_message", "user_input", "prompts", "questions"),
    "input": ("input", "inputs"),
    "context": ("context", "contexts", "retrieved_contexts", "passage", "passages", "document", "documents"),
}
_WHOLE_PROMPTS = {
    "messages": ("messages", "conversations", "conversation", "gen_ai.input.messages"),
    "text": ("text",),  # only without the others: in Alpaca it repeats them, and the answer too
    "request": ("proxy_server_request", "request"),
}
_RESPONSE = (
    "response answer completion output reply assistant_message responses answers outputs preferred_output "
    "gen_ai.output.messages"
)
_OTHERS = {
    "model": ("model", "provided_model_name", "model_name", "model_id", "gen_ai.request.model"),
    "time": ("time", "start_time", "timestamp", "created_at", "created", "datetime", "date", "ts"),
    "date": ("date",),
    "began": ("first_token_time", "completion_start_time"),
    "params": ("params", "parameters", "model_parameters"),
    "system": ("system", "system_prompt", "gen_ai.system_instructions"),
    "history": ("history", "chat_history"),
    "tools": ("tools",),
    "user": ("end_user", "user", "user_id"),
    "usage": ("usage_details", "usage"),
    "cached": ("cache_hit",),
}
_LANGFUSE_COLUMNS = ("trace_id", "project_id", "bookmarked", "html_path")
_EXPORT_COLUMNS = ("type", "level", "call_type", "status", *_LANGFUSE_COLUMNS)
_ADDED_BY_LITELLM = ("litellm_", "metadata", "proxy_", "secret_")
_ANSWER_CALLS = ("completion", "responses", "messages")
_INCOMPLETE = "logged without their prompt or response"


class LogColumns(Columns):
    """The columns of a log, of which any that can hold the prompt will do."""

    def __init__(self, prompt: Sequence[str] = (), response: str | None = None) -> None:
        """The arguments are headings that the user chose, in place of the usual ones."""
        parts = {f"prompt {at}": (name,) for at, name in enumerate(prompt)} or _PARTS
        self.parts, self._chosen = list(parts), list(parts) * bool(prompt)
        taken = {normalised(name) for name in (*prompt, response or "")}
        usual = _OTHERS | ({} if prompt else _WHOLE_PROMPTS) | {f"@{name}": (name,) for name in _EXPORT_COLUMNS}
        others = {name: [each for each in names if normalised(each) not in taken] for name, names in usual.items()}
        super().__init__({**parts, "response": [response] if response else _RESPONSE.split(), **others})

    def missing(self, found: Collection[str]) -> str:
        lacking = [self.spelled(name) for name in self._chosen if name not in found]
        if not any(name in found for name in (*self.parts, *_WHOLE_PROMPTS) if name != "context") and not lacking:
            lacking.append("prompt (or question, query, input, instruction, messages; or give --prompt-column)")
        if not any(name in found for name in ("response", "messages", "request")):
            lacking.append(f"{self.spelled('response')}, which --response-column can name")
        return " and ".join(lacking)


class TableReader:
    """Turns rows into calls, and notes the columns that it did not use."""

    def __init__(self, columns: LogColumns, unread: Unread, day_first: bool | None) -> None:
        self._columns, self._unread, self._day_first = columns, unread, day_first
        self.joined: dict[str, None] = {}  # the headings of prompts that were made of several columns

    def calls(self, record: Json, found: dict[str, str]) -> Iterator[LoggedCall]:
        row = {name: record[heading] for name, heading in found.items() if not is_blank(record[heading])}
        used = {name for name in found if name[0] != "@" and name not in (*self._columns.parts, *_WHOLE_PROMPTS)}
        if exported := _is_export(found):
            row = _exported(row, found)
        if str(row.get("cached")).strip().lower() in ("true", "t", "yes", "1", "1.0"):
            raise LeftOutError("hits of the logger's own cache, which cost nothing")
        body, sources = self._request(row)
        if exported and isinstance(body, dict) and "messages" in body:
            body = with_tools_apart(body)
        if not exported:  # an export has dozens of columns, and none of the others is part of the prompt
            self._unread.add_columns(record, [found[name] for name in (*used, *sources)])
        if len(sources) > 1:
            self.joined |= dict.fromkeys(found[name] for name in sources)
        if plain := isinstance(body, str):
            body = {"messages": [{"role": "user", "content": body}]}
        request = _with_columns(body, row)
        times = self._time(row), parse_time(row.get("began"), self._day_first)
        if "response" in row:
            # In a log of plain texts, an answer that is JSON is still only text.
            reply = reply_of(as_text(row["response"]) if plain and not exported else unquoted(row["response"]))
            reply = _usage(with_integers(json_object(row.get("usage")))) | reply
            if api_of_reply(reply) == "responses" and "messages" in request:
                request["input"] = request.pop("messages")
            yield LoggedCall(request, reply, *times, plain=plain and api_of_reply(reply) == "chat")
        elif plain or "response" in found:
            raise LeftOutError(_INCOMPLETE)
        elif answered := list(turns(request.get("messages", []))):
            for before, answer in answered:
                yield LoggedCall(request | {"messages": before}, reply_of(answer), *times)
        elif "model" in row or "messages" not in request:
            raise MalformedError("a replay needs `request` and `response`, each the provider's JSON object")
        else:
            raise LeftOutError("conversations without an answer")

    def _request(self, row: Json) -> tuple[Json | str, list[str]]:
        """The body or the prompt's text, and the columns that it came from."""
        parts = [name for name in self._columns.parts if name in row]
        alone = parts if len(parts) == 1 else []
        for name in ("request", *([] if parts and "response" in row else ["messages"]), *alone):
            value = unquoted(row.get(name))
            if isinstance(value, dict) and (messages := messages_in(unquoted(value.get("messages")))):
                return value | {"messages": messages}, [name]
            if isinstance(value, dict) and name == "request" and "input" in value:
                return value, [name]
            if isinstance(value, dict) and {"input", "tools"} <= value.keys():  # Langfuse's, for the Responses API
                asked = messages_in(value["input"]) or [{"role": "user", "content": as_text(value["input"])}]
                return omit(value, "input") | {"messages": asked}, [name]
            if messages := messages_in(value):
                return {"messages": messages}, [name]
        parts = parts or [name for name in _WHOLE_PROMPTS if name in row][:1]
        if not parts:
            raise MalformedError("prompt is empty")
        return "\n\n".join(dict.fromkeys(as_text(row[name]) for name in parts)), parts

    def _time(self, row: Json) -> float | None:
        time, date = row.get("time"), row.get("date")
        in_two_columns = isinstance(time, str) and date is not None and ":" in time[:3]
        return parse_time(f"{date} {time}" if in_two_columns else time, self._day_first)


def _is_export(found: Collection[str]) -> bool:
    langfuse = "input" in found and any(f"@{name}" in found for name in _LANGFUSE_COLUMNS)
    return (langfuse and not {"prompt", "instruction", "context"} & {*found}) or "@call_type" in found


def _exported(row: Json, found: dict[str, str]) -> Json:
    """A row of Langfuse's or LiteLLM's, if it is a model's answer."""
    row = {name: value for name, each in row.items() if not is_blank(value := unquoted(each)) and value != "null"}
    kind = str(row.get("@call_type") or "completion")
    if str(row.get("@type", "generation")).strip().lower() != "generation" or not kind.endswith(_ANSWER_CALLS):
        raise LeftOutError(OTHER_REQUESTS)
    if row.get("@level") == "ERROR" or row.get("@status") == "failure":
        raise LeftOutError(FAILED)
    if "response" not in row or not row.keys() & {"input", *_WHOLE_PROMPTS}:
        raise LeftOutError(_INCOMPLETE)
    if isinstance(request := row.get("request"), dict):  # LiteLLM adds to the body what differs for every call
        body = request.get("body", request)
        row["request"] = {name: value for name, value in body.items() if not name.startswith(_ADDED_BY_LITELLM)}
    if "@call_type" in found and normalised(found.get("user", "")) == "user":
        row.pop("user", None)  # the owner of the key
    return row


def _with_columns(body: Json, row: Json) -> Json:
    params = json_object(row.get("params", {}))
    if params is None:
        raise MalformedError('params must be a JSON object, such as {"temperature": 0}')
    named = {name: str(row[name]).strip() for name in ("model", "user") if name in row}
    tools = {"tools": unquoted(row["tools"])} if "tools" in row else {}
    request = params | named | tools | body | ({"model": named["model"]} if "model" in named else {})
    if "messages" in request:
        system = [{"role": "system", "content": as_text(row["system"]).strip()}] if "system" in row else []
        request["messages"] = [*system, *_history(unquoted(row.get("history"))), *request["messages"]]
    return request


def _history(value: Any) -> list[Json]:
    if is_blank(value):
        return []
    return messages_in(value) or [{"role": "user", "content": as_text(value)}, {"role": "assistant", "content": ""}]


def _usage(counts: Json | None) -> Json:
    """Langfuse counts each kind of token apart, where a provider's prompt tokens include the cached ones."""
    if counts and "prompt_tokens" in counts:
        return {"usage": counts}
    numbers = {name: n for name, n in (counts or {}).items() if isinstance(n, int)}
    prompt, output = (sum(n for name, n in numbers.items() if kind in name) for kind in ("input", "output"))
    cached = sum(n for name, n in numbers.items() if "cached" in name or "cache_read" in name)
    usage = {"prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}}
    return {"usage": usage} if prompt else {}
