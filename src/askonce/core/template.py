"""Finding the question, or a variable's value, in a prompt that was made from a known template."""

import re
from functools import lru_cache

from askonce.core import validation
from askonce.core.errors import InvalidInputError

_MAX_VALUE = 80
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def cut(template: str, prompt: str) -> tuple[str, str, str] | None:
    """The text before the question, the question, and the text after. None if the prompt does not fit."""
    before, after = _literals(template)
    start = 0
    for literal in before[:-1]:
        if (found := prompt.find(literal, start)) < 0:
            return None
        start = found + len(literal)
    end = len(prompt)
    for literal in reversed(after[1:]):
        if (end := prompt.rfind(literal, start, end)) < 0:
            return None
    # The markers nearest the question: a context may quote them, and what is cut off must match anyway.
    lead, trail = before[-1], after[0]
    found = prompt.rfind(lead, start, end) if len(before) > 1 else prompt.find(lead)
    if found < 0:
        return None
    start = found + len(lead)
    end = prompt.find(trail, start, end) if len(after) > 1 else prompt.rfind(trail.rstrip(), start)
    return (prompt[:start], prompt[start:end], prompt[end:]) if end > start else None


def check(what: str, value: object) -> str:
    template = validation.text(what, value)
    if _PLACEHOLDER.findall(template).count("question") != 1:
        raise InvalidInputError(f"{what} must hold {{question}} exactly once")
    before, after = _literals(template)
    if (len(before) > 1 and not before[-1]) or (len(after) > 1 and not after[0]):
        raise InvalidInputError(f"{what} needs some fixed text between {{question}} and the placeholder beside it")
    return template


def check_variables(what: str, value: object) -> tuple[str, ...]:
    """Each is a piece of a prompt, such as `The customer is {name}.`"""
    templates = tuple(validation.text(f"each of {what}", each) for each in validation.items(what, value))
    names = [name for each in templates for name in _PLACEHOLDER.findall(each)]
    for each in templates:
        *literals, _ = _PLACEHOLDER.split(each)[::2]
        if not (literals and literals[0].strip() and all(literals)):
            raise InvalidInputError(f"each of {what} needs a {{name}} with some fixed text before it, unlike {each!r}")
    if len(set(names)) < len(names) or not all(map(str.isidentifier, names)):
        raise InvalidInputError(f"the names in {what} must differ, and must not begin with a digit")
    return templates


@lru_cache(maxsize=64)
def pattern(template: str) -> re.Pattern[str]:
    """A value lies within one line. It runs to the template's next text, or else to the end of the line."""
    pieces = _PLACEHOLDER.split(template)
    spelled = [
        rf"(?P<{each}>\S[^\n]{{0,{_MAX_VALUE}}}?)" if at % 2 else re.escape(each) for at, each in enumerate(pieces)
    ]
    # A full stop within a value, as in an address or after "Dr", does not end it.
    end = "$" if not pieces[-1] else r"(?<!\b[A-Z]\.)(?<!\b[DM][rs]\.)(?<!\bMrs\.)(?!\S)" if pieces[-1] == "." else ""
    return re.compile("".join(spelled) + end, re.MULTILINE)


@lru_cache(maxsize=64)
def _literals(template: str) -> tuple[list[str], list[str]]:
    before, _, after = template.partition("{question}")
    return _PLACEHOLDER.split(before)[::2], _PLACEHOLDER.split(after)[::2]
