"""What a model keeps from the cache: its credentials, its address, and any settings that it does not report."""

import asyncio
import inspect
from functools import partial
from typing import Any, Literal, NamedTuple

from langchain_core.caches import BaseCache
from langchain_core.language_models import BaseChatModel, BaseLanguageModel, BaseLLM
from langchain_core.messages import BaseMessage
from pydantic import BaseModel, SecretBytes, SecretStr

from askonce.config.settings import Settings
from askonce.core.objects import as_data, name_of, token_of
from askonce.core.usage import usage_by
from askonce.gateway import identity, sdks
from askonce.integrations.langchain.requests import MODEL_NAMES
from askonce.providers.base import Json

_FRAMEWORK_FIELDS = {*BaseChatModel.model_fields, *BaseLLM.model_fields}

# A model; or the program itself; or None where a model may be behind another thread or task.
Caller = BaseLanguageModel[Any] | Literal["program"] | None


class Described(NamedTuple):
    """A model as it is at the time of one call."""

    settings: Json  # its fields, by name
    identity: str  # all that may change its answers. It holds credentials, so only its keyed hash may be stored.
    unread: list[str]  # what could not be read, and so stands only for that very object
    changing_key: str | None  # a field that holds a function, which may give each call another key


def caller_of(cache: BaseCache) -> Caller:
    """LangChain gives a cache two strings, which leave out too much. The model is the nearest one on the stack."""
    frame, packages, is_wrapped = inspect.currentframe(), [], False
    while frame := frame and frame.f_back:
        own = frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
        if isinstance(own, BaseLanguageModel):
            return own
        if own is not cache:
            is_wrapped |= isinstance(own, BaseCache)
            packages.append(str(frame.f_globals.get("__name__")).partition(".")[0])
    handed_over = packages[:1] == ["concurrent"] or (packages[:1] == ["asyncio"] and len(asyncio.all_tasks()) > 1)
    return None if is_wrapped or handed_over or "langchain_core" in packages else "program"


def describe(model: BaseLanguageModel[Any], settings: Settings) -> Described:
    unread: list[str] = []
    fields, shared = _fields_of(model), settings.share_credentials

    def stand_in(name: str, value: object) -> object:
        if isinstance(value, SecretStr | SecretBytes):
            return None if shared else value.get_secret_value()
        if isinstance(value, BaseMessage):  # LangChain writes on those that a model returns
            return value.model_dump(exclude={"id", "response_metadata"})
        if isinstance(value, BaseModel):
            return name_of(type(value)), _fields_of(value)
        if sent := sdks.always_sent(value):
            url, headers = sent
            own = None if shared else identity.credentials(headers, settings)
            return url, own, identity.separating(headers, settings)
        if shared and (name.endswith("client") or identity.is_credential(name)):
            return None
        unread.append(name)
        return token_of(value)

    if isinstance(headers := fields.get("default_headers"), dict):
        fields["default_headers"] = {name: headers[name] for name in headers if identity.counts(name.lower(), settings)}
    described = {name: as_data(value, partial(stand_in, name)) for name, value in sorted(fields.items())}
    is_named = model.is_lc_serializable() or getattr(model, "_identifying_params", None)
    if not (is_named or any(map(fields.get, MODEL_NAMES))):
        unread.append("the name of its model")
        described[""] = token_of(model)
    changing = (name for name, value in fields.items() if inspect.isroutine(value) and identity.is_credential(name))
    return Described(fields, ascii([name_of(type(model)), described]), unread, None if shared else next(changing, None))


def _fields_of(model: BaseModel) -> Json:
    """Leaves out the numbers that a model's calls count up. A log that they keep and never read stands for itself."""
    own = {name: getattr(model, name, None) for name in type(model).model_fields.keys() - _FRAMEWORK_FIELDS}
    own |= (model.__pydantic_extra__ or {}) | (model.__pydantic_private__ or {})
    if isinstance(model, BaseLanguageModel):
        usage = usage_by(type(model), frozenset(name for name in own if type(own[name]) in (int, list)), "_")
        for name in usage.updated:
            if type(own[name]) is int:
                del own[name]
            elif name not in usage.read:
                own[name] = token_of(own[name])
    return {name: value for name, value in own.items() if value is not None and not name.endswith("timeout")}
