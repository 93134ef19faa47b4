"""Whether an answer has the form that its request demands. Stored, a malformed one would fail every retry."""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from askonce.rules.request import Choice, Formats

# Validation may take so many steps for each character of the answer: a schema can be built to take for ever.
_STEPS_PER_CHARACTER, _LEAST_STEPS = 4, 2000


class _TooSlowError(Exception):
    """Validation has used up its steps."""


def format_fault(choice: Choice, formats: Formats) -> str | None:
    for call in choice.tool_calls:
        name, _, rest = call.partition("(")
        if name in formats.tools and (fault := _fault(rest.removesuffix(")") or "{}", formats.tools[name])):
            return f"a tool call's input {fault}"
    if formats.text is not None and not choice.tool_calls and (fault := _fault(choice.text, formats.text)):
        return f"the answer {fault}"
    return None


def _fault(text: str, schema: object) -> str | None:
    try:
        value = json.loads(text, parse_constant=int)  # which refuses NaN and Infinity
    except (ValueError, RecursionError):
        return "is not JSON"
    if not (schema and isinstance(schema, dict)):
        return None
    try:
        return (
            None if _is_valid(value, schema, _LEAST_STEPS + _STEPS_PER_CHARACTER * len(text)) else "breaks its schema"
        )
    except (_TooSlowError, RecursionError):
        return "could not be checked against its schema"
    except Exception:  # the schema is not one that can be read here, or refers to another document
        return None


def _is_valid(value: object, schema: dict[str, Any], steps: int) -> bool:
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
    return bool(validators.extend(dialect, keywords)(own, registry=Registry()).is_valid(value))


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
