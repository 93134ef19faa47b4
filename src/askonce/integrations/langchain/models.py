"""What a model keeps from the cache: its credentials, its address, and any settings that it does not report."""

import inspect
from functools import partial
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel, BaseLanguageModel, BaseLLM
from pydantic import BaseModel, SecretBytes, SecretStr

from askonce.config.settings import Settings
from askonce.core.objects import as_data, name_of, token_of
from askonce.gateway import identity, sdks
from askonce.integrations.langchain.requests import MODEL_NAMES
from askonce.providers.base import Json

_FRAMEWORK_FIELDS = {*BaseChatModel.model_fields, *BaseLLM.model_fields}


class Described(NamedTuple):
    """A model as it is at the time of one call."""

    settings: Json  # its fields, by name
    identity: str  # all that may change its answers. It holds credentials, so only its keyed hash may be stored.
    unread: list[str]  # what could not be read, and so stands only for that very object
    changing_key: str | None  # a field that holds a function, which may give each call another key


def calling_model() -> BaseLanguageModel[Any] | None:
    """LangChain gives a cache two strings, which leave out too much. The model is the nearest one on the stack."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_varnames[:1] == ("self",) and isinstance(
            own := frame.f_locals.get("self"), BaseLanguageModel
        ):
            return own
    return None


def describe(model: BaseLanguageModel[Any], settings: Settings) -> Described:
    unread: list[str] = []
    fields, shared = _fields_of(model), settings.share_credentials

    def stand_in(name: str, value: object) -> object:
        if isinstance(value, SecretStr | SecretBytes):
            return None if shared else value.get_secret_value()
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

    described = {name: as_data(value, partial(stand_in, name)) for name, value in sorted(fields.items())}
    if not (_reports_settings(model) or any(map(fields.get, MODEL_NAMES))):
        unread.append("the name of its model")
        described[""] = token_of(model)
    changing = (name for name, value in fields.items() if inspect.isroutine(value) and identity.is_credential(name))
    return Described(fields, ascii([name_of(type(model)), described]), unread, None if shared else next(changing, None))


def _fields_of(model: BaseModel) -> Json:
    """A model that reports its settings is trusted for its whole numbers and lists, which may be counters and logs."""
    own = {name: getattr(model, name, None) for name in type(model).model_fields.keys() - _FRAMEWORK_FIELDS}
    own |= (model.__pydantic_extra__ or {}) | (model.__pydantic_private__ or {})
    trusted = (int, list) if isinstance(model, BaseLanguageModel) and _reports_settings(model) else ()
    return {
        name: value
        for name, value in own.items()
        if value is not None and type(value) not in trusted and not name.endswith("timeout")
    }


def _reports_settings(model: BaseLanguageModel[Any]) -> bool:
    return model.is_lc_serializable() or bool(getattr(model, "_identifying_params", None))
