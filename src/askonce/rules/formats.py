"""Whether an answer has the form that its request demands. Stored, a malformed one would fail every retry."""

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from askonce.reading.answer import without_thoughts
from askonce.rules.request import Choice, Formats

# Validation may take so many steps for each character of the answer: a schema can be built to take for ever.
_STEPS_PER_CHARACTER, _LEAST_STEPS = 4, 2000
_DECODER = json.JSONDecoder(parse_constant=int)  # which refuses NaN and Infinity
_FENCE = re.compile(r"```([^\s`{\[]*)(.*?)(?:```|\Z)", re.DOTALL)
# An object or an array opens a text or a line, or follows a colon; before a quoted name, an object opens anywhere.
# A link or a footnote opens no array, and a template's `{{name}}` no object. A quoted name may have lost its brace.
_OPENING = re.compile(
    r"""(?:^|:)[ \t]*+(\{(?!\{)|\[(?=\s*+(?:[\[{"']|-?[\d.]++\s*,|\Z)))|(\{\{?\s*+["'])|\A("[^"\n]*+"\s*+:)""", re.M
)
_NAMED = re.compile(r"(?<![.\w])json", re.IGNORECASE)  # and not as the end of a file's name
_DEMANDED = re.compile(
    r"(?:^|[.!:] )(?:please |always |only |you must )*+(?:return|respond|reply|answer|output|give)\b"
    r"(?:(?!\b(?:not?|never|without|if|when|unless)\b)[^.?\n]){0,60}(?<!of |on )(?<!about )(?<![.\w])json\b"
    r"(?![^.\n]{0,80}\b(?:if|when|unless)\b)",
    re.IGNORECASE | re.MULTILINE,
)
_PLAINLY_JSON = re.compile(r'\s*+(?:```json\s*+)?(?:\[\s*+)?\{\s*+"[^"\n]*+"\s*+:')


class _TooSlowError(Exception):
    """Validation has used up its steps."""


def format_fault(choice: Choice, formats: Formats) -> str | None:
    for call in choice.tool_calls:
        name, _, rest = call.partition("(")
        if name in formats.tools and (fault := json_fault(rest.removesuffix(")") or "{}", formats.tools[name])):
            return f"a tool call's input {fault}"
    if formats.text is not None and not choice.tool_calls and (fault := json_fault(choice.text, formats.text)):
        return f"the answer {fault}"
    return None


def has_broken_json(choice: Choice, request_text: Callable[[], str]) -> bool:
    """For a request that asks in words, where the format's name is the same in every language.

    An answer that plainly opens as JSON needs no such word. One that discusses JSON may quote what is not JSON.
    """
    text = without_thoughts(choice.text)
    asked = request_text()
    named = bool(_NAMED.search(asked))
    demanded = named and not choice.tool_calls and bool(_DEMANDED.search(asked))
    blocks = [
        code
        for language, code in _FENCE.findall(text)
        if language.lower() in ("", "json") or (demanded and code.lstrip().startswith(("{", "[")))
    ]
    parts = [each.strip() for each in (*blocks, _FENCE.sub("\n", text))]
    if not (broken := list(filter(None, map(_first_broken, parts)))):
        return demanded and not re.search(r"[\[{]", text) and all(json_fault(each, None) for each in parts)
    is_aside = 2 * sum(len(each.partition("\n\n")[0]) for each in broken) < len(text)
    discusses = all(each in asked for each in broken) or (not demanded and _NAMED.search(text))
    return not (is_aside and discusses) and bool(named or _PLAINLY_JSON.match(text))


def _first_broken(text: str) -> str:
    """The text from the first value that cannot be read. Prose may follow a value, and JSON's own marks may not."""
    end = 0
    while found := _OPENING.search(text, end):
        start = found.start(found.lastindex or 0)
        try:
            end = _DECODER.raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            return text[start:]
        if found[3] or re.match(r'\s*(?:[\]}]|,\s*(?:["{\[]|$))', text[end : end + 80]):
            return text[start:]
    return ""


def json_fault(text: str, schema: object, in_detail: bool = False) -> str | None:
    """The detail quotes the text, so it is not for a log or a header."""
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return "is not JSON"
    if not (schema and isinstance(schema, dict)):
        return None
    try:
        error = _first_error(value, schema, _LEAST_STEPS + _STEPS_PER_CHARACTER * len(text))
    except (_TooSlowError, RecursionError):
        return "could not be checked against its schema"
    except Exception:  # the schema is not one that can be read here, or refers to another document
        return None
    if error and in_detail:
        cause = error.message if error.schema is not False else f"{error.instance!r} is not allowed"
        return f"breaks its schema at {error.json_path}: {cause}"
    return "breaks its schema" if error else None


def _first_error(value: object, schema: dict[str, Any], steps: int) -> Any:
    from jsonschema import Draft7Validator, Draft202012Validator, validators
    from referencing import Registry

    def counted(keyword: Callable[..., Any]) -> Callable[..., Any]:
        def run(validator: Any, expected: Any, instance: Any, within: dict[str, Any]) -> Any:
            nonlocal steps
            if (steps := steps - 1) < 0:
                raise _TooSlowError
            allows_null = instance is None and within.get("nullable")  # OpenAPI's way, which Gemini takes
            return () if allows_null else keyword(validator, expected, instance, within)

        return run

    dialect = Draft7Validator if "/draft-0" in str(schema.get("$schema")) else Draft202012Validator
    if "unevaluatedProperties" in (written := json.dumps(schema)) and "patternProperties" in written:
        raise _TooSlowError  # the first would run the second's patterns on Python's `re`
    keywords = {name: counted(each) for name, each in (dialect.VALIDATORS | _LINEAR_KEYWORDS).items()}
    # An empty registry, or a reference in the schema would be fetched. A dialect would replace the counted keywords.
    own = {name: each for name, each in schema.items() if name != "$schema"}
    return next(validators.extend(dialect, keywords)(own, registry=Registry()).iter_errors(value), None)


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> Callable[[str], bool]:
    """Rust's engine takes linear time. A pattern that it cannot run lets every text through."""
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:
        return lambda text: True


def _pattern(validator: Any, pattern: str, instance: object, schema: object) -> Iterator[Exception]:
    if isinstance(instance, str) and not _matcher(pattern)(instance):
        yield from validator.descend(instance, False)


def _pattern_properties(validator: Any, schemas: dict[str, Any], instance: object, _: object) -> Iterator[Exception]:
    for name, value in instance.items() if isinstance(instance, dict) else ():
        for pattern, schema in schemas.items():
            if _matcher(pattern)(name):
                yield from validator.descend(value, schema)


def _other_properties(validator: Any, schema: object, instance: object, within: dict[str, Any]) -> Iterator[Exception]:
    listed, patterns = within.get("properties", ()), within.get("patternProperties", ())
    for name, value in instance.items() if isinstance(instance, dict) else ():
        if name not in listed and not any(_matcher(pattern)(name) for pattern in patterns):
            yield from validator.descend(value, schema)


def _unique_items(validator: Any, unique: bool, instance: object, schema: object) -> Iterator[Exception]:
    items = [json.dumps(item, sort_keys=True) for item in instance] if unique and isinstance(instance, list) else []
    if len(set(items)) < len(items):
        yield from validator.descend(instance, False)


# In place of jsonschema's own, which can take quadratic or exponential time.
_LINEAR_KEYWORDS = {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _other_properties,
    "uniqueItems": _unique_items,
}
