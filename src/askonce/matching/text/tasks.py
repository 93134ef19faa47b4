"""The stock instructions that come with code or a document, each of which has many wordings.

An instruction counts as a stock task only if it says nothing else.
"""

import re
from collections.abc import Sequence

from askonce.matching.text.lexicon import FRAMING, FUNCTION_WORDS, NEGATORS, words
from askonce.matching.text.tokens import Token

_LANGUAGE = r"python|javascript|typescript|java|rust|go|ruby|php|sql|bash|shell|c|C\+\+|C#"
_MATERIAL = r"code|function|method|snippet|program|script|class|routine|definition|stub|text|document|article|passage|report|content"
# Pointing at the material, or at the description it carries, adds nothing.
_POINTING = re.compile(
    rf"\b(?:(?:piece|block|bit) of )?(?:(?:{_LANGUAGE}) )?(?:{_MATERIAL})\b"
    r"|\b(?:according to|based on|(?:as )?(?:described|specified|defined) (?:in|by)|matche?s?|satisf(?:y|ies)|follows?|from|using|per)"
    r" (?:its|the) (?:given |provided )?(?:docstring|description|specification|spec|signature|documentation)(?: says)?"
    r"|\b(?:following|below|above|given|provided|attached|shown|here|next)\b"
)
_NEUTRAL = (
    (FUNCTION_WORDS | FRAMING | words("give provide show write produce create generate make"))
    - NEGATORS
    - words("why when where who whom whose before after except over under if unless or but than")
)

# For each task: the words that name it, and others it may use. The first task that is named decides.
_TASKS = {
    "write tests for this": ("test tests", "unit cases add set few"),
    "document this": ("docstring docstrings documentation comments", "add"),
    "fix the bug in this": ("fix repair debug", "find bug bugs error errors problem mistake broken"),
    "find the bug in this": ("bug bugs wrong mistake mistakes error errors", "find spot identify look check locate"),
    "review this": ("review critique feedback", "look"),
    "refactor this": ("refactor restructure clean tidy", ""),
    "make this faster": ("optimize faster speed efficient", "run more performance"),
    "summarize this": ("summarize summary sum recap gist tldr", ""),
    "implement this": (
        "implement implementation complete finish fill body solve solution",
        "writing implementing missing rest remaining full working correct supply works",
    ),
    "explain this": ("explain explanation describe description understand walk purpose", "work works doing behavior"),
}
# Wordings that name a task by their shape alone.
_SHAPES = {
    "explain this": re.compile(r".*\b(?:what (?:\w+ ){0,2}(?:does|doing)(?: \w+){0,2}|how (?:\w+ ){0,3}works?)"),
    "implement this": re.compile(r".*\bwrite(?: (?:out|the|this|for|of))+"),
}


def stock_task(tokens: Sequence[Token]) -> str | None:
    """The task's one wording."""
    said = _POINTING.sub(" ", " ".join(token.text for token in tokens)).split()
    telling = set(said) - _NEUTRAL
    for task, (names, others) in _TASKS.items():
        if telling & words(names):
            asks_about = task != "explain this" and said[0] in ("is", "does", "how", "did")  # "Is this complete?"
            return task if telling <= words(f"{names} {others}") and not asks_about else None
    for task, shape in _SHAPES.items():
        if shape.fullmatch(" ".join(said)) and telling <= words("work works doing"):
            return task
    return None
