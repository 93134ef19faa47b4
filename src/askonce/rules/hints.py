"""What an application says about its request, and the key that follows from it."""

import re
from collections.abc import Mapping

from askonce.config.fields import unknown_key
from askonce.config.settings import Settings
from askonce.core import validation
from askonce.core.errors import InvalidInputError
from askonce.core.text import digest
from askonce.reading.request import Prompt
from askonce.reading.variables import Variables, found_in
from askonce.rules import surroundings
from askonce.rules.request import EarlierKey, Hinted, Hints, Request

HINTS_FIELD = "askonce"
MAX_VARIABLES, MAX_VALUE_LENGTH = 32, 500


def read_hints(given: object, prefix: str = "") -> Hints:
    """From the `askonce` object of a body, or from a library call's arguments."""
    if not isinstance(given, Mapping):
        raise validation.refuse(prefix.rstrip("."), "an object", given)
    for unknown in given.keys() - Hints._fields:
        raise InvalidInputError(unknown_key(str(unknown), Hints._fields, prefix))
    question, scope, variables, shared = map(given.get, Hints._fields)
    for name, text in (("question", question), ("scope", scope)):
        if text is not None and not validation.text(prefix + name, text).strip():
            raise InvalidInputError(f"{prefix}{name} must not be empty")
    values = {} if variables is None else _values(f"{prefix}variables", variables)
    return Hints(question, scope, values, shared is not None and validation.flag(f"{prefix}shared", shared))


def with_hints(request: Request, prompt: Prompt, hints: Hints, settings: Settings) -> Request:
    """`request` has the key of the prompt as it was sent."""
    values = found_in(request.system or prompt.text, settings.variables) | dict(hints.variables)
    if not (values or hints.shared or hints.scope):
        return request._replace(prompt=prompt._replace(question=hints.question))
    # A new scope must miss, so even an answer that is for this caller alone has it in its key.
    prompt = prompt._replace(question=hints.question, added={"@scope": [digest(hints.scope)]} if hints.scope else {})
    own, shared = prompt.key(), hints.shared
    if values and (variables := Variables(values)).clash_with([prompt.text, prompt.fields, prompt.question]):
        return request._replace(key=own, prompt=prompt, earlier=None)
    if values:
        prompt = prompt._replace(
            text=variables.mask(prompt.text),
            fields=variables.mask(prompt.fields),
            question=variables.mask(prompt.question),
            added={**prompt.added, "@variables": sorted(values)},
        )
    whole = prompt = prompt._replace(shared=shared)
    if hints.scope and not request.traits.keys() & {"tool result", "no text"}:  # or more than a question is answered
        prompt = surroundings.within_scope(prompt)
    return request._replace(
        key=prompt.key(),
        prompt=prompt,
        hinted=Hinted(own, whole, values),
        earlier=EarlierKey(own, lambda entry: True, by_meaning=False) if values or prompt.scoped else None,
        directives=request.directives.refusing(lambda entry: surroundings.missing_detail(entry, whole)),
    )


def _values(what: str, given: object) -> dict[str, str]:
    if not isinstance(given, Mapping) or len(given) > MAX_VARIABLES:
        raise InvalidInputError(f"{what} must be an object with at most {MAX_VARIABLES} names and their values")
    values = {}
    for name, value in given.items():
        if not (isinstance(name, str) and re.fullmatch(r"\w{1,64}", name)):
            raise validation.refuse(f"each name in {what}", "letters, digits and underscores", name)
        # The value is not quoted, since it may be personal.
        if isinstance(value, bool) or not isinstance(value, str | int | None) or len(str(value)) > MAX_VALUE_LENGTH:
            raise InvalidInputError(f"{what}.{name} must be text of at most {MAX_VALUE_LENGTH} characters")
        if value is not None and (text := str(value).strip()):
            values[name] = text
    return values
