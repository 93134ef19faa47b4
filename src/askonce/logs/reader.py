"""Telling what kind of record each one is, and reading the calls in it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from askonce.files.logs import LogRecord, read_log
from askonce.files.records import BadLineError, Unread, normalised
from askonce.logs.batches import Batches, is_batch_line, read_batch_call
from askonce.logs.call import LeftOutError, LoggedCall, json_object, read_record, with_integers
from askonce.logs.captures import is_capture, read_capture
from askonce.logs.messages import messages_in
from askonce.logs.tables import LogColumns, TableReader
from askonce.providers.base import MalformedError

# What LiteLLM and Langfuse put in place of text. Two texts that differ only there would pass for equal.
_WITHHELD = re.compile(
    r"litellm_truncated|truncated by litellm|redacted-by-litellm|base64_data truncated|\.\.\. \(truncated \d+ chars\)"
    r"|<truncated due to size|<fully masked due to"
)


class LogReader:
    """Reads the calls in files of any kind that is known, and keeps count of what it passes over."""

    def __init__(
        self,
        needs_answers: bool,
        prompt_columns: Sequence[str] = (),
        response_column: str | None = None,
        day_first: bool | None = None,
    ) -> None:
        """Without `needs_answers`, a bare request is a call, even one that ends with the assistant's words."""
        self.unread, self._needs_answers, self._day_first = Unread(), needs_answers, day_first
        self._columns = LogColumns(prompt_columns, response_column)
        self.tables = TableReader(self._columns, self.unread, day_first)

    def read(self, paths: Iterable[str]) -> Iterator[LogRecord]:
        """Each record's value is a LoggedCall, unless it has a problem. Those of batches come last."""
        with closing(Batches()) as batches:
            for path in paths:
                for record in read_log(path, self._columns, self.unread, likely_table=self._needs_answers):
                    if isinstance(record.value, dict) and is_batch_line(record.value):
                        batches.add(record, record.value)
                    else:
                        yield from self._records(record, partial(self._calls, line=record.line or 1))
            for record, result in batches.pairs():
                yield from self._records(record, lambda request: [read_batch_call(request, result)])  # noqa: B023

    def _records(self, record: LogRecord, read: Callable[[Any], Iterable[LoggedCall]]) -> Iterator[LogRecord]:
        try:
            yield from [record] if record.problem else (record._replace(value=_checked(c)) for c in read(record.value))
        except LeftOutError as kind:
            self.unread.records[str(kind)] += 1
        except (MalformedError, BadLineError) as error:
            yield record._replace(problem=str(error))
        except (TypeError, AttributeError, LookupError, ValueError, RecursionError):
            yield record._replace(problem="it is not shaped as records of its kind are")

    def _calls(self, value: object, line: int) -> Iterable[LoggedCall]:
        if not isinstance(value, dict):
            raise MalformedError("it is not a JSON object")
        if is_capture(value):
            return [read_capture(value)]
        found = self._columns.find(value, line)
        request = found.get("request", "")
        has_bodies = normalised(request) == "request" and "prompt" not in found
        if has_bodies and (json_object(value[request]) is not None or not self._needs_answers):
            call = read_record(value, self._day_first)
            if self._needs_answers and call.response is None:
                raise MalformedError("a replay needs `request` and `response`, each the provider's JSON object")
            return [call]
        is_body = "response" not in found and normalised(found.get("messages", "messages")) == "messages"
        if is_body and not self._needs_answers:
            return [read_record(value)]
        if missing := self._columns.missing(found):
            raise MalformedError(f"the object has no {missing}")
        return self.tables.calls(value, found)


def _checked(call: LoggedCall) -> LoggedCall:
    if _WITHHELD.search(json.dumps([call.request, call.response], default=str)):
        raise LeftOutError("truncated or redacted by the logger")
    messages = call.request.get("messages")
    if isinstance(messages, list) and any(isinstance(each, dict) and "parts" in each for each in messages):
        call = call._replace(request=call.request | {"messages": messages_in(messages)})
    usage = (call.response or {}).get("usage")
    return call._replace(response=call.response | {"usage": with_integers(usage)}) if call.response and usage else call
