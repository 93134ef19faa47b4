"""Recorded tools: a function's calls as steps of a test, so that a replay does not run it."""

import inspect
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial, reduce, wraps
from typing import Any, get_type_hints

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from askonce.core.errors import AskonceError, InvalidInputError
from askonce.gateway.recordings import requests, secrets
from askonce.gateway.recordings.folder import Folder
from askonce.gateway.recordings.masking import UnfitError
from askonce.providers.base import Json
from askonce.providers.parsing import compact, omit


def recorded(folder: Folder, ignore: Collection[str], function: Callable[..., Any]) -> Callable[..., Any]:
    whole = function if isinstance(function, partial) else partial(function)  # what it binds counts as arguments
    signature, name = inspect.signature(whole.func), _name_of(whole.func)
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    if unknown := ignored - signature.parameters.keys():
        raise InvalidInputError(f"ignore names {', '.join(sorted(unknown))}, which {name} does not take")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidInputError(f"{name} is a generator, whose results cannot be recorded")
    results: TypeAdapter[Any] = TypeAdapter(Any)
    with suppress(Exception):  # without a usable annotation, a result must be plain JSON
        results = TypeAdapter(get_type_hints(whole.func)["return"])

    @contextmanager
    def step_for(args: Any, kwargs: Any) -> Iterator[list[Any]]:
        """Gives a list with the recorded result; or an empty one, for the function's."""
        given = omit(signature.bind(*whole.args, *args, **whole.keywords | kwargs).arguments, *ignored)
        plain, found = to_jsonable_python(given, bytes_mode="base64", fallback=_type_name), set[str]()
        body = {"arguments": requests.without_secrets("", plain, found)}
        step = folder.next({"method": "TOOL", "path": name, "body": body})
        try:
            response = folder.replay(step, _said)
        except UnfitError as why:
            reason = folder.note_miss(step, str(why))
        else:
            folder.note_replayed(step, [step.file] if step.file else [])
            if "raised" in response:
                raise _exception(response["raised"], response["body"])
            yield [results.validate_json(compact(response["body"]))]
            return
        if folder.offline:
            raise AskonceError(reason)
        file, outcome = folder.reserve(step, name), list[Any]()

        def write(**response: object) -> None:
            response["contentType"] = "application/json"
            folder.write(step, file, secrets.scrubbed_response(response, secrets.pattern_of(found)), _said)

        try:
            yield outcome
        except Exception as error:
            kind = type(error)
            write(raised=f"{kind.__module__}:{kind.__qualname__}", body=to_jsonable_python(error.args, fallback=str))
            raise
        with suppress(ValueError):
            kept = results.dump_python(outcome[0], mode="json", by_alias=True, warnings=False)
            if results.validate_json(compact(kept)) == outcome[0]:
                return write(body=kept)
        kind_name = _type_name(outcome[0])
        raise InvalidInputError(f"the {kind_name} from {name} cannot be replayed; annotate what it returns")

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with step_for(args, kwargs) as outcome:
            outcome += [] if outcome else [function(*args, **kwargs)]
        return outcome[0]

    @wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with step_for(args, kwargs) as outcome:
            outcome += [] if outcome else [await function(*args, **kwargs)]
        return outcome[0]

    return call_async if inspect.iscoroutinefunction(function) else call


def _name_of(function: Callable[..., Any]) -> str:
    """A factory's functions differ only in `__name__`, and lambdas in the names that they use."""
    own = getattr(function, "__name__", type(function).__name__)
    if own == "<lambda>":
        return " ".join(["lambda", *function.__code__.co_freevars, *function.__code__.co_names])
    name = getattr(function, "__qualname__", own).rpartition("<locals>.")[2]
    return name if name.endswith(f".{own}") else own


def _said(response: Json) -> str:
    return compact(response.get("body"))


def _type_name(value: object) -> str:
    return type(value).__name__


def _exception(name: str, args: list[Any]) -> Exception:
    """A file cannot have a module imported, or anything called but an exception's class."""
    module, _, path = name.partition(":")
    kind: Any = reduce(lambda outer, inner: getattr(outer, inner, None), path.split("."), sys.modules.get(module))
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        return AskonceError(f"the tool raised {name}, which is not imported here: {args}")
    with suppress(Exception):
        if list((made := kind(*args)).args) == args:
            return made
    return kind.__new__(kind, *args)  # its constructor takes other arguments than it keeps
