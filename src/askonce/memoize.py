"""Turning a function's arguments, and the variables that it closes over, into a cache key."""

import inspect
import logging
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeVar, cast

from askonce.core import validation
from askonce.core.errors import InvalidInputError
from askonce.core.keys import FUNCTIONS_PARAM, canonical_json
from askonce.core.objects import as_data, cells_of, name_of, token_of
from askonce.core.text import digest
from askonce.core.usage import usage_by, usage_of

log = logging.getLogger("askonce")

_LARGE = 1_000_000  # characters, which take tens of milliseconds to read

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
        self._reported: set[str] = set()
        own = inspect.unwrap(function)
        self._read = usage_of(own.__code__).read if hasattr(own, "__code__") else set()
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
                # A counter or a log that is written and never read cannot change the answer.
                if name in usage_of(function.__code__).read and (not inner or isinstance(value, str | int | float)):
                    found[name] = value
        found = {name: value for name, value in found.items() if name not in self._ignore}
        return self._variables(inner) | {f"@{name}": value for name, value in found.items()} if inner else found

    def _digest(self, name: str, value: object) -> str:
        if len(text := ascii(as_data(value, partial(self._stand_in, name)))) > _LARGE:
            self._report(name, value, "it takes long to read at every call")
        return digest(text)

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
        self._report(name, value, "its answers are reused only with that very object")
        # A library's object inside another, such as a connection pool, comes and changes with the calls.
        read = partial(as_data, other=lambda each: None if _is_library(each) else self._members(each))
        members = {key: read(each) for key, each in self._members(value).items()}
        return token_of(value), {key: each for key, each in members.items() if each != {"object": None}}

    def _members(self, value: object) -> dict[str, object]:
        """Without a library's private ones, and without the counts that nothing reads."""
        kind: type = type(value)
        is_library = _is_library(value)
        slots = (name for base in kind.__mro__ for name, each in vars(base).items() if inspect.ismemberdescriptor(each))
        members = {name: getattr(value, name, None) for name in slots} | dict(getattr(value, "__dict__", {}))
        usage = usage_by(kind, frozenset(name for name, each in members.items() if type(each) is int))
        unread = usage.updated - usage.read - self._read
        return {name: each for name, each in members.items() if not (name in unread or (is_library and name[0] == "_"))}

    def _report(self, name: str, value: object, consequence: str) -> None:
        if name not in self._reported:
            self._reported.add(name)
            message = "askonce: %s holds a %s in %r, so %s. List it in `ignore` if it cannot change the answer"
            log.warning(message, name_of(self._function), type(value).__name__, name, consequence)


def _is_library(value: object) -> bool:
    """Whether Python or an installed package defines it, unless as a holder of the program's data."""
    if isinstance(value, SimpleNamespace) or hasattr(type(value), "model_fields"):
        return False
    module = type(value).__module__
    path = getattr(sys.modules.get(module), "__file__", "")
    return module.partition(".")[0] in sys.stdlib_module_names or "-packages" in str(path)
