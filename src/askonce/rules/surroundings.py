"""Whether an answer holds amid other text. One that was made with some context reaches no request that lacks it,
unless the application declared that context irrelevant."""

import re
from collections.abc import Iterator, Sequence

from askonce.core import context
from askonce.core.context import Context, Passage, Turn
from askonce.core.entry import Entry
from askonce.core.text import digest
from askonce.reading import request as requests
from askonce.reading import words
from askonce.reading.labels import Label, classify
from askonce.reading.layout import DESCRIBES_USER, Layout, split_system, split_user
from askonce.reading.material import asks
from askonce.reading.request import Json, Prompt, Reading, may_be, short_digest, text_in
from askonce.reading.variables import greeted_strangers, strings_in
from askonce.reading.words import roots_of

MAX_USER_TEXT, _MAX_KEPT_TEXT = 600, 12_000
# The models' work for one conversation is bounded, however long it is.
_MAX_REWORDED, _MAX_DETAILS, _LAST_DIGITS = 16, 200, 4
_SOURCE = "(?:source|document|doc|passage|excerpt|snippet|chunk|context|article|result|ref|reference|paragraph)s?"
_CITES = re.compile(
    rf"[\[【(]\^?\d{{1,2}}(?:[,;–-] ?\d{{1,2}})*[\]】)†]|[¹²³⁴⁵⁶⁷⁸⁹]|\b(?:{_SOURCE}|citations?)(?:_?ids?)?\W{{0,4}}\d"
    rf"|\b(?:first|second|third|fourth|fifth|last|final) (?:\w+ )?{_SOURCE}\b",
    re.IGNORECASE,
)
_ASKS_ORDER = re.compile(r"\b(?:first|last|earliest|latest|happen(?:s|ed)|(?:in|what) order|sequence|timeline)\b", re.I)
_ABOUT_THE_USER = re.compile(DESCRIBES_USER, re.IGNORECASE)
# A field of a record: `Town: Leeds`, `town=leeds` or `"town": "leeds"`.
_FIELD = re.compile(
    r"""\w["']?[:=] ?(?:["']([^"'\n]{1,80})["']|((?:[^\s,;|:]{1,40} ){0,3}[^\s,;|:]{1,40})(?=[,;|]|$))""", re.MULTILINE
)
_VARIABLE = re.compile(r"\{\{\w+\}\}(?: \w+:)?")  # with the verb of "{{name}} asks:"
_MOST_INTRODUCING_WORDS = 2
# Such a list may spell out a name in pieces, and Ollama's `context` is the whole prompt.
_TOKEN_LISTS = re.compile(rb'"(?:logprobs?|logprobsResult|context|token_ids)":\s*(?:\{|\[\s*[^\s\]])')


def within_scope(prompt: Prompt) -> Prompt:
    """Only the question, and what no scope can stand for: images, tools' results, and all that tells of the user."""
    question = prompt.question or split_user(prompt.text).question
    about = sorted({digest(each) for each in _about_the_user(prompt, question)})
    scoped = prompt._replace(text=question, question=None, scoped=True)
    scoped = scoped._replace(added={**prompt.added, "@about the user": digest("".join(about))}) if about else scoped
    if not prompt.turns_field:
        return scoped
    earlier, (last, *later) = prompt.split_turns()
    # An application that has rewritten the question has put into it what it needs of the history.
    if not (question.strip() in prompt.text and may_be(question, Label.FOLLOW_UP)):
        earlier = list(filter(_outlasts_scope, earlier))
    parts = [part for part in last["content"] if part.get("type") != "text" or part["text"] is None]
    fields = {name: value for name, value in prompt.fields.items() if name != "system"}
    return scoped._replace(fields={**fields, prompt.turns_field: [*earlier, {**last, "content": parts}, *later]})


def context_of(reading: Reading, turns: Sequence[Turn], answer: str, keeps_text: bool) -> Context:
    """What an entry keeps of its surroundings. `turns` are the request's own, or those that they were served as."""
    around, asked = reading.around, reading.asked
    groups = () if (around.group, asked) == (reading.key.params, reading.key.prompt) else (around.group,)
    if not groups and reading.whole is reading.prompt:
        return Context()
    room, kept = _MAX_KEPT_TEXT * keeps_text, []
    for turn in reversed(turns):  # text is kept only where it may be compared by meaning
        text = turn.text if turn.role == "user" and len(turn.text) <= min(room, MAX_USER_TEXT) else ""
        room -= len(text)
        kept.append(turn._replace(text=text))
    return Context(
        "" if asked == reading.key.prompt else asked,
        groups,
        tuple(reversed(kept)),
        tuple(Passage(short_digest(each)) for each in around.passages),
        bool(around.passages) and refers_to_places(asked, answer),
        _details(reading, answer),
        tuple(sorted(roots_of(answer[:_MAX_KEPT_TEXT]) - roots_of(reading.all_text))) if reading.prompt.scoped else (),
    )


def missing_detail(entry: Entry, prompt: Prompt) -> str | None:
    """Why the entry may not go to the sender of this prompt. The reason never says which detail."""
    stored = context.unpack(entry.context)
    if stored.details and not roots_of(" ".join(stored.details)) <= roots_of(prompt.all_text()):
        return "the answer repeats something that only the earlier request said"
    frames = (split_system(each).frame for each in strings_in(prompt.fields.get("system")))
    if stored.unprompted and not roots_of(_VARIABLE.sub(" ", "\n".join(frames))).isdisjoint(stored.unprompted):
        return "only this request's system text speaks of something in the answer"
    return None


def reworded_turns(stored: Sequence[Turn], asked: Sequence[Turn]) -> list[tuple[str, str]] | None:
    """The user's turns that differ, each with the same reply. None if the two cannot be one conversation."""
    if [turn.role for turn in stored] != [turn.role for turn in asked]:
        return None
    pairs = [(one, other) for one, other in zip(stored, asked, strict=True) if one.digest != other.digest]
    comparable = all(one.role == "user" and one.text and other.text for one, other in pairs)
    return [(one.text, other.text) for one, other in pairs] if comparable and len(pairs) <= _MAX_REWORDED else None


def reordered_passages(stored: Context, passages: Sequence[str], question: str) -> str | None:
    """Why the order matters, where the two requests have the same set of passages."""
    moved = [each.digest for each in stored.passages] != list(map(short_digest, passages))
    if moved and (stored.cites_positions or refers_to_places(question, "")):
        return "the passages are not in the same order, and the answer or the question refers to their places"
    return None


def refers_to_places(question: str, answer: str) -> bool:
    return bool(_CITES.search(answer) or _CITES.search(question) or _ASKS_ORDER.search(question))


def is_bound_to_prompt(reading: Reading, answer: str, wire: bytes) -> bool:
    """A scope stands for the passages, but not for their order."""
    cites = reading.prompt.scoped and refers_to_places("", answer)
    return bool(_TOKEN_LISTS.search(wire) or (cites and any(x.passages for x in _application_text(reading.whole))))


def _outlasts_scope(turn: Json) -> bool:
    if (text := text_in(turn)) is None:
        return turn.get("type") != "reasoning"
    said = requests.without_small_talk(split_user(text).question) if turn["role"] == "user" else ""
    if not said or requests.is_small_talk(said):
        return False
    return not all(map(asks, words.sentences(said))) or may_be(said, Label.PERSONAL)


def _application_text(prompt: Prompt) -> list[Layout]:
    """The system text, and what stands around the question in the user's turns."""
    found = [split_user(prompt.text, prompt.question), *map(split_system, strings_in(prompt.fields.get("system")))]
    for turn in prompt.split_turns()[0]:
        if turn.get("role") != "assistant" and (text := text_in(turn)):
            found.append(split_user(text) if turn["role"] == "user" else split_system(text))
    return found


def _about_the_user(prompt: Prompt, question: str) -> Iterator[str]:
    for frame, _, passages in _application_text(prompt._replace(question=question)):
        yield from (each for each in passages if _tells_of_user(each, bool(_FIELD.search(each))))
        said = words.sentences(re.sub("\0\\w+\0", "\n", frame))
        if telling := list(filter(_tells_of_user, said)):
            yield from [*telling, *filter(_FIELD.search, said)]  # the further lines of a record say little alone


@words.remembered(4096)
def _tells_of_user(text: str, in_doubt: bool = True) -> bool:
    """A sentence that only gives a variable's value was declared irrelevant. One that says more of it was not."""
    for sentence in words.sentences(text):
        *before, after = map(roots_of, _VARIABLE.split(sentence))
        if before:
            if after or max(map(len, before)) > _MOST_INTRODUCING_WORDS:
                return True
        else:
            labels = classify("system", sentence)
            if _ABOUT_THE_USER.match(sentence) or Label.PERSONAL in (labels.possible if in_doubt else labels.sure):
                return True
    return False


def _details(reading: Reading, answer: str) -> tuple[str, ...]:
    """The answer's words that come from text outside the match. It goes only to a caller who sent them too."""
    whole, said = reading.whole, words.plain_words(answer)
    shown = _application_text(whole)
    frames, passages = "\n".join(x.frame for x in shown), "\n".join(each for x in shown for each in x.passages)
    turns = [(turn.get("role"), text_in(turn) or "") for turn in whole.split_turns()[0]]
    told = "\n".join([shown[0].question, *(split_user(text).question for role, text in turns if role == "user")])
    replies = "\n".join(text for role, text in turns if role == "assistant")
    own = words.plain_words(told) | words.names(replies)
    if reading.prompt.scoped:  # otherwise the application's text must be equal, and the assistant's but for greetings
        around = f"{frames}\n{replies}"
        values = "\n".join(map("".join, _FIELD.findall(frames)))
        own |= words.names(around) | words.ids(around) | words.plain_words(values)
        own |= {word for word in words.plain_words(around) if word[:1].isdigit()}
        own |= words.plain_words(around) & (words.names(answer) | words.addressed(answer))
        own |= words.plain_words("\n".join(each for each in words.sentences(frames) if may_be(each, Label.PERSONAL)))
        if greeted_strangers(answer, whole.all_text()):  # a nickname, which may be of any name
            said |= words.names(f"{around}\n{told}")
    # Passages are the application's knowledge, so only an e-mail address or the reader's name in a record is a detail.
    known = words.plain_words(passages)
    records = "\n".join(each for x in shown for each in x.passages if _FIELD.search(each) or _tells_of_user(each))
    own = (own - known) | (words.plain_words(records) & words.addressed(answer))
    own |= {each for each in known if "@" in each} | (known & words.addressed(answer, surely=True))
    endings, used = {each for each in said if len(each) == _LAST_DIGITS and each.isdigit()}, words.roots(said)
    found = {word for word in own if words.roots([word]) <= used or word[-_LAST_DIGITS:] in endings}
    asked = roots_of(reading.asked)
    return tuple(sorted(word for word in found if not words.roots([word]) <= asked)[:_MAX_DETAILS])
