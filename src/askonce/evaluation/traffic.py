"""The requests of a user's log, in the order they were sent."""

import io
import json
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from tempfile import TemporaryFile
from typing import NamedTuple

from askonce.config.settings import Settings
from askonce.core.errors import InvalidInputError
from askonce.core.keys import Key, Owner, canonical_json, make_key, property_orders
from askonce.core.text import digest, estimate_tokens
from askonce.evaluation.baseline import Charge, charge_for
from askonce.gateway.identity import name_matches
from askonce.gateway.keys import added_params
from askonce.logs.call import LoggedCall, Seen
from askonce.logs.messages import api_of_reply
from askonce.logs.reader import LogReader
from askonce.prefix.layout import lay_out
from askonce.prefix.rules import Rules
from askonce.providers.base import AnswerApi, Json, MalformedError, ParsedRequest
from askonce.providers.parsing import omit, pick, text_at
from askonce.providers.registry import ANSWER_APIS, usage_of
from askonce.reading.request import Prompt
from askonce.rules.admit import admit
from askonce.rules.hints import HINTS_FIELD, read_hints, with_hints
from askonce.rules.keep import Storage, keep
from askonce.rules.request import Request, RequestDirectives
from askonce.rules.samples import as_sample

NO_MODEL = "unnamed"
NO_ANSWER = Storage("(no response was logged)")

_SPREADSHEET_DAYS = (36_526, 73_051)  # the years 2000 to 2100


@dataclass(frozen=True, slots=True)
class Call:
    """A logged request, and the answer it got."""

    line: int
    request: Request
    answer: Storage
    fields: Json
    as_sample: Callable[[int], tuple[Request, Storage]]  # the request and answer of a numbered repeat
    time: float | None
    charge: Charge | None


class Place(NamedTuple):
    """What is held in memory of one call."""

    line: int
    time: float | None
    charge: Charge | None
    start: int
    size: int


class Traffic:
    """A log's calls. Their texts wait in a temporary file, so the log may be larger than memory."""

    def __init__(self, settings: Settings, in_memory: bool = False) -> None:
        self._settings = settings
        self._file = io.BytesIO() if in_memory else TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.places: list[Place] = []

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Call]:
        return self.calls(self._settings)

    def calls(self, settings: Settings, with_scope: bool = False) -> Iterator[Call]:
        """`with_scope`: as if the application had given them all one scope."""
        for place in self.places:
            parsed = _parsed(logged := self._read(place))
            sample = partial(_converted, logged, parsed, settings, with_scope)
            yield Call(place.line, *sample(1), parsed.fields, sample, place.time, place.charge)

    def parsed(self) -> Iterator[tuple[ParsedRequest, Json]]:
        """Each with what its key holds beside its fields."""
        for logged in map(self._read, self.places):
            yield (parsed := _parsed(logged)), _noted(logged, parsed, self._settings)

    def add(self, line: int, logged: LoggedCall, charge: Charge | None = None) -> None:
        start = self._file.seek(0, io.SEEK_END)
        size = self._file.write(zlib.compress(json.dumps(logged).encode(), 1))
        self.places.append(Place(line, logged.time, charge, start, size))

    def sort(self) -> None:
        """A call without a time follows the one above it at once."""
        time = next((each.time for each in self.places if each.time is not None), None)
        for at, place in enumerate(self.places):
            time = time if place.time is None else place.time
            self.places[at] = place._replace(time=time)
        self.places.sort(key=lambda each: each.time or 0)

    def _read(self, place: Place) -> LoggedCall:
        self._file.seek(place.start)
        return LoggedCall(*json.loads(zlib.decompress(self._file.read(place.size))))


def read_traffic(paths: Sequence[str], log: LogReader, settings: Settings, model: str | None = None) -> Traffic:
    """`model` is for the requests that name none."""
    settings = replace(settings, mode="live")
    rules, traffic = Rules(settings.provider_rules), Traffic(settings)
    first_timed, only_days = "", True
    for record in log.read(paths):
        try:
            if not isinstance(record.value, LoggedCall) or record.problem:
                raise MalformedError(record.problem)
            traffic.add(record.line or 1, *_priced(record.value, model, settings, rules))
        except (MalformedError, InvalidInputError) as error:
            raise InvalidInputError(f"{record.where}: {error}") from None
        if (time := record.value.time) is not None:
            first_timed = first_timed or f"{record.where}: its time, {time:g},"
            only_days &= _SPREADSHEET_DAYS[0] <= time < _SPREADSHEET_DAYS[1]
    if not traffic:
        left_out = "".join(f" (left out, {kind}: {count:,})" for kind, count in log.unread.records.items())
        raise InvalidInputError(f"{', '.join(paths)} holds no requests; each needs a prompt and a response{left_out}")
    if first_timed and only_days:
        raise InvalidInputError(
            f"{first_timed} looks like a spreadsheet's count of days; write times as ISO 8601, such as 2026-03-14 10:00"
        )
    traffic.sort()
    return traffic


def _priced(logged: LoggedCall, model: str | None, settings: Settings, rules: Rules) -> tuple[LoggedCall, Charge]:
    """The call with its model and API named. Raises for one that cannot be replayed."""
    answered_by = text_at(logged.response, "model")
    body: Json = logged.request | {"model": logged.request.get("model") or model or answered_by or NO_MODEL}
    if logged.plain:
        layout = lay_out({"model": body["model"], "messages": [m | {"role": "user"} for m in body["messages"]]}, rules)
    else:
        layout = lay_out(body, rules, logged.api or api_of_reply(logged.response or {}))
    logged = logged._replace(request=body, api="chat" if logged.plain else layout.api)
    _, answer = _converted(logged, _parsed(logged), settings, False, 1)
    if logged.response is None:
        return logged, charge_for(layout, None, 0)
    return logged, charge_for(layout, usage_of(logged.response), estimate_tokens(answer.text), answered_by)


def _parsed(logged: LoggedCall) -> ParsedRequest:
    body = omit(logged.request, HINTS_FIELD)
    if logged.plain:  # a table's params are the user's own, and need not be any API's
        body = pick(body, "model", "messages", "user") | {"params": omit(body, "model", "messages", "user")}
    parsed = _api_of(logged).parse_request(body)
    if not (seen := logged.seen):
        return parsed
    hidden = {name: value for name, value in seen["params"].items() if not name.startswith("@")}
    return parsed._replace(fields=hidden | parsed.fields, end_users=tuple(seen["users"]), traits=seen["traits"])


def _noted(logged: LoggedCall, parsed: ParsedRequest, settings: Settings) -> Json:
    if not logged.seen:
        return added_params(parsed, property_orders(parsed.fields), settings) | {"@api": [logged.api, logged.scope]}
    ignored = {"@metadata": settings.ignore_metadata, "@header": settings.ignore_headers}
    return {
        name: value
        for name, value in logged.seen["params"].items()
        if name.startswith("@") and not name_matches(name.partition(".")[2], ignored.get(name.partition(".")[0], ()))
    }


def _api_of(logged: LoggedCall) -> AnswerApi:
    return next(each for each in ANSWER_APIS.values() if each.name == logged.api)


def _converted(
    logged: LoggedCall, parsed: ParsedRequest, settings: Settings, with_scope: bool, number: int
) -> tuple[Request, Storage]:
    # A table's rows are as a program would ask the library.
    sample, traits = as_sample(number, {} if logged.plain else parsed.traits)
    noted, seen = _noted(logged, parsed, settings) | ({"@sample": sample} if sample else {}), logged.seen
    namespace, caller = (seen["namespace"], seen["caller"]) if seen else (settings.namespace, "")

    def key_of(prompt: Prompt) -> Key:
        users = () if settings.share_end_users or prompt.shared else parsed.end_users
        fields = {name.replace("@", "@@"): digest(canonical_json(value)) for name, value in prompt.fields.items()}
        owner = Owner(namespace, f"{caller}:{digest(canonical_json(users))}")
        return make_key(owner, parsed.model, prompt.text, fields | noted | dict(prompt.added))

    prompt = Prompt(parsed.question, parsed.fields, key_of, parsed.turns_field)
    hints = read_hints(seen["hints"] if seen else logged.request.get(HINTS_FIELD) or {}, f"{HINTS_FIELD}.")
    request = Request(prompt.key(), settings.profile(), can_compute=True, system=parsed.system)
    request = request._replace(automatic=not logged.plain, traits=traits, formats=parsed.formats)
    request = _as_seen(request, seen, settings) if seen else request
    request = with_hints(request, prompt, hints._replace(scope=hints.scope or "all") if with_scope else hints, settings)
    if seen:
        return request, Storage(seen["answer"] or NO_ANSWER.text, seen["refusal"], seen["exact_only"])
    if logged.response is None:
        return request, NO_ANSWER
    if logged.plain:
        return request, Storage(logged.response["choices"][0]["message"]["content"])
    reply = _api_of(logged).parse_reply(logged.response, parsed)
    answer = keep(admit(request, settings), reply, settings, logged.time or 0)
    if answer.refusal:  # there is no answer to compare a hit with
        request = request._replace(directives=request.directives._replace(skip=True))
    return request, answer


def _as_seen(request: Request, seen: Seen, settings: Settings) -> Request:
    """With what its caller asked for in headers."""
    profile = settings.profiles.get(seen["profile"], request.profile)
    if (threshold := seen["threshold"]) is not None:
        profile = replace(profile, threshold=threshold, floor=threshold)
    directives = RequestDirectives(**seen["directives"], no_store=not seen["answer"])
    return request._replace(profile=profile, directives=directives, options=seen["options"])
