"""Turning a function's arguments, and the variables that it closes over, into a cache key."""

import dis
import inspect
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from itertools import pairwise
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, TypeVar, cast

from askonce.core import validation
from askonce.core.errors import InvalidInputError
from askonce.core.keys import FUNCTIONS_PARAM, canonical_json
from askonce.core.objects import as_data, cells_of, name_of, token_of
from askonce.core.text import digest

log = logging.getLogger("askonce")

_MUTATORS = {*dir(list), *dir(set), *dir(dict)} - {*dir(tuple), *dir(frozenset), *dir(MappingProxyType)}

Options = TypeVar("Options", bound=Mapping[str, Any])


def reusable(ignore: Collection[str], options: Options) -> tuple[tuple[str, ...], Options]:
    """Copies that can be read on every call, as a generator cannot."""
    listed = {
        name: validation.items(name, value) if isinstance(value, Iterator) else value for name, value in options.items()
    }
    return validation.names("ignore", ignore), cast(Options, listed)


class CallKey:
    """Builds a call's key: the argument named `prompt`, or else the first, is the prompt; the rest are params."""

    def __init__(
        self, function: Callable[..., object], params: Mapping[str, Any] | None, ignore: Collection[str]
    ) -> None:
        # The name is part of the key, so functions without one of their own would share answers.
        if not callable(function) or getattr(function, "__name__", "<lambda>") == "<lambda>":
            raise InvalidInputError("memoize needs a named function; for a lambda or a partial, use get_or_compute")
        if params is not None and not isinstance(params, Mapping):
            raise validation.refuse("params", "a mapping", params)
        self._signature = inspect.signature(function)
        self._name, self._closure = name_of(function), _Closure(function, ignore)
        self._params = dict(params or {})
        for unknown in set(ignore) - self._signature.parameters.keys() - self._closure.names:
            raise InvalidInputError(f"ignore names {unknown!r}, which is no argument or variable of {self._name}")
        self._keyed = [name for name in self._signature.parameters if name not in ignore]
        if not self._keyed:
            raise InvalidInputError(f"{self._name} has no argument to serve as the prompt")
        self._prompt = "prompt" if "prompt" in self._keyed else self._keyed[0]

    def __call__(self, /, *args: object, **kwargs: object) -> tuple[str, dict[str, Any]]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = {name: bound.arguments[name] for name in self._keyed}
        for name, value in arguments.items():
            canonical_json(value, f"argument {name!r} (list it in `ignore` if it cannot change the answer)")
        prompt = arguments.pop(self._prompt) if isinstance(arguments[self._prompt], str) else ""
        call = {"askonce.call": {"function": self._name, "arguments": arguments}}
        return prompt, self._params | call | self._closure.params()


class _Closure:
    """What a function holds beside its arguments: the variables that it closes over, and a method's `self`."""

    def __init__(self, function: Callable[..., object], ignore: Collection[str]) -> None:
        self._function, self._ignore = function, ignore
        self._first: dict[int, str] = {}  # by the id of a variable's cell
        self._reported: set[str] = set()
        own = inspect.unwrap(function)
        self.names = {*cells_of(function), *cells_of(own), *["self"] * isinstance(own, MethodType)}

    def params(self) -> dict[str, dict[str, str]]:
        """Digests, since a variable may hold a credential."""
        params: dict[str, dict[str, str]] = {}
        for name, value in self._variables(self._function).items():
            is_code = isinstance(value, FunctionType) and not value.__closure__
            params.setdefault(FUNCTIONS_PARAM if is_code else "@closure", {})[name] = self._digest(name, value)
        return params

    def _variables(self, function: Any) -> dict[str, object]:
        """Of a decorator around the function only the plain options count, and not its locks and statistics."""
        inner = getattr(function, "__wrapped__", None)
        found = {"self": function.__self__} if isinstance(function, MethodType) else {}
        for name, cell in cells_of(function).items():
            with suppress(ValueError):  # the variable has no value yet
                value = cell.cell_contents
                if name in self._ignore or (inner and not isinstance(value, str | int | float)):
                    continue
                # A counter or a log that the function keeps counts as it was at first, or no call would hit.
                if name in _changed_by(function.__code__) and not isinstance(value, str):
                    if id(cell) not in self._first:
                        self._first[id(cell)] = self._digest(name, value)
                    value = self._first[id(cell)]
                found[name] = value
        found = {name: value for name, value in found.items() if name not in self._ignore}
        return self._variables(inner) | {f"@{name}": value for name, value in found.items()} if inner else found

    def _digest(self, name: str, value: object) -> str:
        return digest(ascii(as_data(value, partial(self._stand_in, name))))

    def _stand_in(self, name: str, value: object) -> object:
        if isinstance(value, FunctionType | MethodType):
            parts = (
                getattr(inspect.unwrap(value), each, None) for each in ("__code__", "__defaults__", "__kwdefaults__")
            )
            return name_of(value), *parts, self._variables(value)
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, type) and "<locals>" not in value.__qualname__:
            return name_of(value)
        if name not in self._reported:
            self._reported.add(name)
            log.warning(
                "askonce: %s holds a %s in %r, so its answers are reused only with that very object. "
                "List it in `ignore` if it cannot change the answer",
                *(name_of(self._function), type(value).__name__, name),
            )
        members = dict(getattr(value, "__dict__", {}))
        return token_of(value), {key: each for key, each in members.items() if isinstance(each, str | float)}


@lru_cache(maxsize=256)
def _changed_by(code: CodeType) -> set[str]:
    """The enclosing variables in statements such as `count += 1`, `seen[prompt] = 1` and `calls.append(prompt)`."""
    steps = [*dis.get_instructions(code)]
    starts = {step.offset: step.positions and (step.positions.lineno, step.positions.col_offset) for step in steps}
    targets = {starts[step.offset] for step in steps if step.opname in ("STORE_SUBSCR", "STORE_ATTR")}
    return {
        step.argval
        for step, then in pairwise(steps)
        if step.opname == "STORE_DEREF"
        or (
            step.opname == "LOAD_DEREF"
            and (
                starts[step.offset] in targets
                or (then.opname in ("LOAD_METHOD", "LOAD_ATTR") and then.argval in _MUTATORS)
            )
        )
    }
