"""The stock instructions that come with code or a document, each of which has many wordings.

An instruction counts as a stock task only if it says nothing else.
"""

import re
from collections.abc import Sequence

from askonce.matching.text.lexicon import FRAMING, FUNCTION_WORDS, NEGATORS, words
from askonce.matching.text.tokens import Token

SUMMARIZE = "summarize this"

_LANGUAGE = r"(?:python|javascript|typescript|java|rust|go|ruby|php|sql|bash|shell|c|C\+\+|C#)"
_MATERIAL = (
    r"(?:code|function|method|snippet|program|script|class|routine|definition|stub|query"
    r"|text|document|article|passage|report|content)"
)
_ITS_DESCRIPTION = (
    r"(?:its|the) (?:given |provided )?(?:docstring|description|specification|spec|signature|documentation)"
)
# Pointing at the material, or at the description it carries, adds nothing.
# "This Python function" only points, whereas "a Python function" and "the Python code for" ask for a language.
_POINTING = re.compile(
    rf"^(?:(?:here|below|this) is|given|consider) (?:a|the following) (?:{_LANGUAGE} )?{_MATERIAL}\b"
    rf"|(?<!\ba )\b(?:(?:piece|block|bit) of )?{_LANGUAGE} {_MATERIAL}\b(?! for (?!me))"
    rf"|(?<!\ba )\b(?:(?:piece|block|bit) of )?{_MATERIAL}\b"
    r"|\b(?:according to|based on|(?:as )?(?:described|specified|defined) (?:in|by)"
    rf"|matche?s?|satisf(?:y|ies)|follows?|does what|from|using|per) {_ITS_DESCRIPTION}(?: says)?"
    r"|\bcode(?= review)|\b(?:following|below|above|given|provided|attached|shown|here|next)\b"
)
_NEUTRAL = (
    (FUNCTION_WORDS | FRAMING | words("give provide show write produce create generate make take task job"))
    - NEGATORS
    - words("why when where who whom whose which before after except over under if unless or but than")
    - words("he him his she her they them their")
)
# "Is this complete?" and "Should I refactor this?" ask about a task without setting it.
_ASKS_ABOUT = re.compile(
    r"(?:is|are|was|does|do (?:i|we|you)|did|has|have|should|must|how|what"
    r"|(?:can|could|will|would) (?=i|we|this|it|the)\w+)\b"
)
_MAY_BE_ASKED = re.compile(r"what is (?:wrong|the (?:bug|gist|purpose|summary))\b")

# For each task: the words that name it, and others it may use. The first task that is named decides.
_TASKS = {
    "write tests for this": ("test tests", "unit case cases add set few suite come"),
    "document this": ("docstring docstrings documentation", "add"),
    "add comments to this": ("comment comments", "add"),
    "fix the bug in this": (
        "fix repair debug",
        "find bug bugs error errors problem problems issue issues mistake broken",
    ),
    "find the bug in this": ("bug bugs wrong mistake mistakes error errors", "find spot identify look check locate"),
    "review this": ("review critique feedback", "look perform"),
    "refactor this": ("refactor restructure clean tidy", ""),
    "make this faster": ("optimize faster speed efficient", "run more performance"),
    SUMMARIZE: ("summarize summary sum recap gist tldr condense", ""),
    "implement this": (
        "implement implementation complete finish fill body solve solution",
        "writing implementing missing rest remaining full working correct supply works incomplete",
    ),
    "explain this": ("explain explanation describe description understand walk purpose", "work works doing behavior"),
}
# Wordings that name a task by their shape alone.
_SHAPES = {
    "explain this": re.compile(r".*\b(?:what (?:\w+ ){0,2}(?:does|doing)(?: \w+){0,2}|how (?:\w+ ){0,3}works?)"),
    "implement this": re.compile(r".*\bwrite(?: (?:out|the|this|for|of|me))+"),
}


def stock_task(tokens: Sequence[Token], about_code: bool) -> str | None:
    """The task's one wording. Of prose, "complete" or "test" may mean anything, so only a summary is stock."""
    task = _task(_POINTING.sub(" ", " ".join(token.text for token in tokens)).split())
    return task if about_code or task == SUMMARIZE else None


def languages_named(tokens: Sequence[Token]) -> frozenset[str]:
    said = " ".join(token.text for token in tokens)
    return frozenset(name.lower() for name in re.findall(rf"\b({_LANGUAGE}) {_MATERIAL}\b", said))


def _task(said: list[str]) -> str | None:
    telling, sentence = set(said) - _NEUTRAL, " ".join(said)
    if "sum" in telling and "up" not in said:
        return None
    for task, (names, others) in _TASKS.items():
        if telling & words(names):
            asks_about = _ASKS_ABOUT.match(sentence) and not _MAY_BE_ASKED.match(sentence)
            return task if telling <= words(f"{names} {others}") and not asks_about else None
    for task, shape in _SHAPES.items():
        if shape.fullmatch(sentence) and telling <= words("work works doing"):
            return task
    return None
