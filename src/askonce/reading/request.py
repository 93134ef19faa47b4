"""A request taken apart into its question, its history, its passages, and the rest, which must match."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from askonce.core.context import Turn
from askonce.core.keys import Key, canonical_json, hash_key
from askonce.core.text import digest
from askonce.reading import words
from askonce.reading.labels import Label, Labels, classify
from askonce.reading.language import seems_foreign
from askonce.reading.layout import MAX_LENGTH, Layout, split_system, split_user
from askonce.reading.question import Question, read
from askonce.reading.tokens import tokenize
from askonce.reading.variables import strings_in

Json = dict[str, Any]

MAX_TURNS = 400  # with content; older ones must be equal
DIGEST_LENGTH = 16
_SMALL_TALK_LENGTH = 300
# A long system text states its job first or last.
_FIRST_INSTRUCTIONS, _LAST_INSTRUCTIONS, _MAX_PARAMS = 5, 3, 200
# A hit by meaning comes without the model's reasoning, so a history is the same with or without it.
_REASONING = frozenset(
    "thinking redacted_thinking reasoning reasoning_content reasoning_details thinking_blocks thought".split()
)
_TOOL_FIELDS = ("tools", "functions")
_FORMAT_FIELD = re.compile(r"response_?(?:format|schema|model)|json_schema|output_format|guided_|grammar")
_split_system = words.remembered(64, 10 * words.SHORT_TEXT)(split_system)


class Prompt(NamedTuple):
    """The text behind a key, from which the keys of related requests are made."""

    text: str  # the last user text
    fields: Json  # as a provider's parser gives them, or a library call's params
    key_of: Callable[["Prompt"], Key]
    turns_field: str = ""  # the field that holds the conversation, if one does
    question: str | None = None  # by the application's word
    added: Mapping[str, object] = {}  # to the key's params
    shared: bool = False  # among the end users of one caller
    scoped: bool = False  # a scope stands for the system text and the passages

    def key(self) -> Key:
        return self.key_of(self)

    def all_text(self) -> str:
        return "\n".join(strings_in([self.text, self.fields]))

    def split_turns(self) -> tuple[list[Json], list[Json]]:
        """The turns before the question's, and the others."""
        turns = self.fields[self.turns_field] if self.turns_field else []
        for place in reversed(range(len(turns))):
            parts = turns[place]["content"] if turns[place].get("role") == "user" else ()
            if any(part.get("text", "") is None for part in parts):
                return turns[:place], turns[place:]
        return [], turns


class Surroundings(NamedTuple):
    """What a request holds beside its question."""

    opening: Key  # the request with no history, and with marks in place of the passages in its system text
    frame: str = ""  # the application's own text around the question and the passages, in the user's turns
    turns: tuple[Turn, ...] = ()
    passages: tuple[str, ...] = ()

    @property
    def group(self) -> str:
        """Params that stand for what must be equal. The user's earlier turns are compared apart."""
        if not (self.turns or self.passages or self.frame):
            return self.opening.params
        path = [turn.role if turn.role == "user" else turn.digest for turn in self.turns]
        fixed = [self.opening.params, self.frame, False, path, sorted(set(map(short_digest, self.passages)))]
        return f'{{"@context":"{digest(json.dumps(fixed, separators=(",", ":")))}"}}'


class Reading:
    """One request's text. Each part is read when it is first needed, and once."""

    def __init__(self, key: Key, prompt: Prompt | None = None, whole: Prompt | None = None, system: str = "") -> None:
        """`whole` is the prompt before a scope left some of it out."""
        self.key, self._system = key, system
        self.prompt = prompt or Prompt(key.prompt, json.loads(key.params), lambda _: key)
        self.whole = whole or self.prompt

    @cached_property
    def layout(self) -> Layout:
        prompt = self.prompt
        return Layout("", prompt.text) if prompt.scoped else split_user(prompt.text, prompt.question)

    @cached_property
    def asked(self) -> str:
        """The text that is compared by meaning."""
        is_later = bool(self.prompt.split_turns()[0]) or "{{" in self.layout.question[:_SMALL_TALK_LENGTH]
        return without_small_talk(self.layout.question) if is_later else self.layout.question

    @cached_property
    def question(self) -> Question:
        """As it was sent. Of a text that is too long to be matched, only the ends are read."""
        text = self.layout.question
        return read(text if len(text) <= MAX_LENGTH else f"{text[: words.SHORT_TEXT]}\n{text[-words.SHORT_TEXT :]}")

    @cached_property
    def around(self) -> Surroundings:
        prompt, last = self.prompt, self.layout
        if not prompt.turns_field:
            return Surroundings(self.key, last.frame, (), last.passages)
        earlier, later = prompt.split_turns()
        passages: list[str] = []
        system = _without_passages(prompt.fields.get("system"), passages)
        fields = {**prompt.fields, prompt.turns_field: later, **({"system": system} if passages else {})}
        opening = prompt._replace(fields=fields).key() if earlier or passages else self.key
        said = [_read_turn(turn) for turn in earlier if turn.get("type") not in _REASONING]
        turns = [turn for turn, _ in said if turn and not self._says_nothing(turn)]
        found = [] if prompt.scoped else [*(layout for _, layout in said if layout.passages), last]
        frames = [*dict.fromkeys(each.frame for each in found), *(turn.digest for turn in turns[:-MAX_TURNS])]
        passages += [passage for each in found for passage in each.passages]
        return Surroundings(opening, "\n".join(frames), tuple(turns[-MAX_TURNS:]), tuple(passages))

    @cached_property
    def filed_as(self) -> Key:
        """The key under which the question is filed and sought by meaning."""
        return hash_key(self.key.owner, self.key.model, self.asked, self.around.group)._replace(id=self.key.id)

    @cached_property
    def all_text(self) -> str:
        return self.whole.all_text()

    @cached_property
    def instructions(self) -> str:
        """The application's own words: its system text without passages, its frame, and its other settings."""
        whole = self.whole
        skipped = (*_TOOL_FIELDS, *((whole.turns_field, "system", "metadata") if whole.turns_field else ()))
        settings = _as_lines({name: value for name, value in whole.fields.items() if name not in skipped})
        frame = (self.layout if whole is self.prompt else split_user(whole.text, whole.question)).frame
        texts = (_split_system(self._system).frame, *(_split_system(each).frame for each in settings), frame)
        return re.sub("\0\\w+\0", "\n", "\n".join(filter(None, texts))).strip()

    @cached_property
    def sets_task(self) -> bool:
        """Whether the answer is a function of the very text: its case, spacing and typos may be the point."""
        return any(Label.TASK in each.sure for each in (self.question.labels, *self.instruction_labels))

    @cached_property
    def instruction_labels(self) -> list[Labels]:
        said = words.sentences(self.instructions[: words.SHORT_TEXT])[:_FIRST_INSTRUCTIONS]
        said += words.sentences(self.instructions[-words.SHORT_TEXT :])[-_LAST_INSTRUCTIONS:]
        return [classify("system", each) for each in said]

    @property
    def offers_tools(self) -> bool:
        return any(map(self.whole.fields.get, _TOOL_FIELDS))

    @property
    def demands_format(self) -> bool:
        formats = (value for name, value in self.whole.fields.items() if _FORMAT_FIELD.match(name))
        return any(value and value not in ("text", {"type": "text"}) for value in formats)

    def _says_nothing(self, turn: Turn) -> bool:
        text = turn.text
        if turn.role == "other" or len(text) > _SMALL_TALK_LENGTH:
            return False
        if turn.role == "user":
            # A greeting in another language than the question's may decide that of the answer.
            return is_small_talk(text) and seems_foreign(tokenize(text)) <= seems_foreign(self.question.tokens)
        # A greeting may name the product or the user. An answer that repeats the name goes only where it was given.
        return Label.SMALL_TALK in classify("assistant", _without_names(text)).sure


def is_small_talk(text: str) -> bool:
    """A "no thanks" is an answer."""
    return Label.SMALL_TALK in classify("user", text).sure and "no" not in words.split(text.lower())


def is_introduction(sentence: str) -> bool:
    return is_small_talk(_without_names(sentence))


def may_be(text: str, label: Label) -> bool:
    """Whether a user's text, or any sentence of it, may have this label. In doubt, it has."""
    said = words.sentences(without_small_talk(text))
    return len(text) > words.SHORT_TEXT or any(label in classify("user", each).possible for each in said)


def without_small_talk(text: str) -> str:
    """The text without first sentences such as "Great, thanks." and "Hi, I'm {{name}}."."""
    rest = text.strip()
    for sentence in words.sentences(rest[:_SMALL_TALK_LENGTH])[:-1]:
        if not is_small_talk(sentence):
            break
        text = rest = rest.removeprefix(sentence).lstrip()
    return text


def turn_of(role: str, text: str) -> Turn:
    return Turn(role, short_digest(f"{role} {text.strip()}"), text.strip())


def short_digest(text: str) -> str:
    return digest(text)[:DIGEST_LENGTH]


def text_in(turn: Json) -> str | None:
    """None if the turn holds more than text and reasoning."""
    parts = [part for part in turn.get("content") or () if part.get("type") not in _REASONING]
    extras = turn.keys() - _REASONING - {"role", "content", "phase"}
    if not turn.get("role") or extras or not all(part.get("type") == "text" for part in parts):
        return None
    return "\n".join(part["text"] for part in parts)


def _without_names(text: str) -> str:
    names = "|".join(map(re.escape, words.names(text))) or "(?!)"
    return re.sub(rf"(?i)\b(?:{names})(?: (?:{names}))*\b", "{{name}}", text)


def _read_turn(turn: Json) -> tuple[Turn | None, Layout]:
    """A turn that only brings passages is no turn of the conversation."""
    if (text := text_in(turn)) is None:
        return Turn("other", short_digest(canonical_json(turn, "a turn"))), Layout("")
    return _read_text(text, turn["role"])


@words.remembered(8192)
def _read_text(text: str, role: str) -> tuple[Turn | None, Layout]:
    if role == "assistant":
        return turn_of(role, text), Layout("")
    layout = split_user(text) if role == "user" else Layout("")
    if not layout.passages and (alone := split_system(text)).passages and (role != "user" or "?" not in text):
        return None, alone
    if role != "user":
        return turn_of(role, text)._replace(role="other", text=""), layout
    return turn_of(role, without_small_talk(layout.question)), layout


def _without_passages(node: Any, found: list[str]) -> Any:
    if isinstance(node, list):
        return [_without_passages(each, found) for each in node]
    if not isinstance(node, Mapping):
        return node
    if node.get("type") == "text":
        layout = _split_system(node["text"])
        found += layout.passages
        return {**node, "text": layout.frame}
    return {name: _without_passages(each, found) for name, each in node.items()}


def _as_lines(params: Json) -> Iterator[str]:
    """Every text, the outer first. A word alone comes with its name, since `translate_to: de` is an order too."""
    left: deque[tuple[str, object]] = deque(params.items())
    for _ in range(_MAX_PARAMS):
        if not left:
            return
        name, value = left.popleft()
        if isinstance(value, Mapping):
            left += (each for each in value.items() if each[0] not in ("role", "type"))
        elif isinstance(value, list | tuple):
            left += ((name, each) for each in value[:_MAX_PARAMS])
        elif isinstance(value, str) and not name.startswith("@"):
            yield value if " " in value else f"{name}: {value}".replace("_", " ")
