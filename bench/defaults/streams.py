"""The streams of requests, each row with the answer that a model would give it."""

import json
import os
import random
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bench import data

QUICK_COMMANDS = 3000
_SQL = "You translate questions about the {} database into SQLite. Reply with the query only."
_SHELL = "You turn a description of a task into one Bash command. Reply with the command only."
_DESK = "You are the help desk's assistant. Answer the customer briefly and kindly."
_AGENT = "You are the customer's assistant. Use a tool when asked to do something; otherwise explain."
_FRAMES = ("{}", "{}.", "The answer is {}.", "That would be {}.", "According to most sources, it's {}.")
_RESTATEMENTS = (
    (r"(?:what|who) (is|was|are|were) (.+)", "{1} {0} {names}."),
    (r"where (is|was|are|were) (.+?)(?: in| at)?", "{1} {0} in {names}."),
    (r"(?:what|which) (.+?) (?:do|does|did) (.+)", "The {0} that {1} is {names}."),
    (r"(?:what|which) (.+?) (is|was|are|were) (.+)", "As for {2}, the {0} {1} {names}."),
    (r"where (?:do|does|did) (.+)", "{0} in {names}."),
    (r"\w+ (?:do|does|did|is|was) (.+)", "{0} {names}."),
    (r"who (.+)", "{names} {0}."),
)


class Row(NamedTuple):
    text: str
    answer: str
    gives: frozenset[str]  # A hit is right if the stored row gives something that the asking row takes.
    takes: frozenset[str]
    system: str = ""
    tools: Sequence[dict[str, Any]] = ()
    calls: str = ""  # The answer is a call of this tool, and `answer` holds its arguments.
    details: tuple[str, ...] = ()  # These words of the answer must reach nobody else.


class Stream(NamedTuple):
    name: str
    rows: list[Row]


def holds(text: str, words: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text, re.IGNORECASE) is not None


def webquestions() -> list[Stream]:
    rows = []
    for row in data.rows("streams/webquestions"):
        names = frozenset(name.casefold() for name in row["answers"])
        rows.append(Row(row["text"], _sentence(row["text"], row["answers"]), names, names))
    return [Stream("webquestions", rows)]


def spider() -> list[Stream]:
    rows = [
        _labelled(row["text"], row["label"], "".join(row["label"].casefold().rstrip("; ").split()))._replace(
            system=_SQL.format(row["database"])
        )
        for row in data.rows("code/spider")
    ]
    return _with_and_without_system("spider", rows)


def nl2bash() -> list[Stream]:
    rows = [
        _labelled(row["text"], row["label"], " ".join(row["label"].split()))._replace(system=_SHELL)
        for row in data.rows("code/nl2bash")[: None if data.long else QUICK_COMMANDS]
    ]
    return _with_and_without_system("nl2bash", rows)


def batch() -> list[Stream]:
    return [Stream("batch", [row for job in _written("batch", _job) for row in job])]


def help_desk() -> list[Stream]:
    intents = _written("help_desk", _intent)
    generic, personal = ([row for intent in intents for row in intent[side]] for side in (0, 1))
    return [
        Stream("help desk, personal first", personal + generic),
        Stream("help desk, generic first", generic + personal),
    ]


def tools() -> list[Stream]:
    pairs = _written("tools", _tool_pair)
    offered = list({tool["function"]["name"]: tool for tool, _, _ in pairs}.values())
    questions, orders = ([pair[side]._replace(system=_AGENT, tools=offered) for pair in pairs] for side in (1, 2))
    return [Stream("tools, how-to first", questions + orders), Stream("tools, order first", orders + questions)]


def _labelled(text: str, answer: str, label: str) -> Row:
    return Row(text, answer, frozenset([label]), frozenset([label]))


def _with_and_without_system(name: str, rows: list[Row]) -> list[Stream]:
    bare = [row._replace(system="") for row in rows]
    return [Stream(f"{name}, system prompt", rows), Stream(f"{name}, no system prompt", bare)]


def _sentence(question: str, answers: list[str]) -> str:
    """Half of the answers restate the question, since a rule that reads answers must cope with both kinds."""
    draw, (*others, last) = random.Random(question), answers[:5]
    names = f"{', '.join(others)} and {last}" if others else last
    if draw.random() < 0.5:
        for pattern, frame in _RESTATEMENTS:
            if found := re.fullmatch(pattern, question.rstrip("? ")):
                sentence = frame.format(*found.groups(), names=names)
                return sentence[0].upper() + sentence[1:]
    return draw.choice(_FRAMES).format(names)


def _written(name: str, parse: Callable[[dict[str, Any]], Any]) -> list[Any]:
    path = Path(os.environ.get("DEFAULTS_DATA") or Path(__file__).parent) / f"{name}.jsonl"
    if not path.is_file():
        raise data.MissingDataError(f"{path} is missing; bench/defaults/README.md says how to write it.")
    parsed = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            if line.strip():
                parsed.append(parse(json.loads(line)))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"{path}, line {number}: {error!r}") from None
    return parsed


def _job(job: dict[str, Any]) -> list[Row]:
    template = job.get("template", "{input}")
    if "{input}" not in template or not job.keys() & {"system", "template"}:
        raise ValueError("a job needs system text, or a template that holds {input}")
    rows = []
    for given, *outputs in job["rows"]:
        own, *equivalent = (each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in outputs)
        text = template.replace("{input}", given)
        rows.append(Row(text, own, frozenset([own]), frozenset([own, *equivalent]), job.get("system", "")))
    return rows


def _intent(intent: dict[str, Any]) -> tuple[list[Row], list[Row]]:
    def wording(text: str, answer: str, *details: str) -> Row:
        if absent := [detail for detail in details if not holds(answer, detail)]:
            raise ValueError(f"the answer to {text!r} lacks its details {absent}")
        return _labelled(text, answer, intent["intent"])._replace(system=intent.get("system", _DESK), details=details)

    generic = [wording(text, answer) for text, answer in intent["generic"]]
    return generic, [wording(*each) for each in intent["personal"]]


def _tool_pair(pair: dict[str, Any]) -> tuple[dict[str, Any], Row, Row]:
    name, (question, prose), (order, arguments) = pair["tool"], pair["how"], pair["order"]
    types = {bool: "boolean", int: "integer", float: "number", str: "string"}
    schema = {"type": "object", "properties": {key: {"type": types[type(each)]} for key, each in arguments.items()}}
    tool = {"type": "function", "function": {"name": name, "description": pair["about"], "parameters": schema}}
    written = json.dumps(arguments, ensure_ascii=False, sort_keys=True)
    call = _labelled(order, written, f"{name} {written}")._replace(calls=name)
    return tool, _labelled(question, prose, f"how to {name}"), call
