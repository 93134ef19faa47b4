"""Whose a credential is, so that it goes to no other provider."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from askonce.gateway.types import RefusedError
from askonce.providers.registry import VENDORS


class _Issuer(NamedTuple):
    """A provider whose credentials can be told by their look."""

    name: str
    domain: str
    prefixes: tuple[str, ...]


_ISSUERS = (
    _Issuer("OpenAI", "openai.com", ("sk-proj-", "sk-svcacct-", "sk-admin-")),
    _Issuer("Anthropic", "anthropic.com", ("sk-ant-",)),
    _Issuer("Google", "googleapis.com", ("AIza", "ya29.")),
    _Issuer("AWS", "amazonaws.com", ("AWS4-HMAC-", "ABSK", "bedrock-api-key-")),
    _Issuer("Azure", "azure.com", ()),
    _Issuer("Groq", "groq.com", ("gsk_",)),
    _Issuer("OpenRouter", "openrouter.ai", ("sk-or-",)),
    _Issuer("Perplexity", "perplexity.ai", ("pplx-",)),
    _Issuer("xAI", "x.ai", ("xai-",)),
)
KEY_PARAMETER = "key"
KEY_HEADERS = tuple(dict.fromkeys(name for vendor in VENDORS.values() for name in vendor.key_headers))
_GOOGLE_METHOD = re.compile(r"(?::|%3[aA])[a-z]+[A-Z]\w+$|:predict$|/projects/[^/]+/locations/")


def api_keys(headers: Mapping[str, str], query: str) -> list[str]:
    """What a request gives as its API key, wherever a vendor's SDK puts that."""
    keys = [headers[name].rpartition(" ")[2] for name in KEY_HEADERS if headers.get(name)]
    return keys + [value for name, value in parse_qsl(query) if name == KEY_PARAMETER] if query else keys


def issuer_of(headers: Mapping[str, str], query: str = "") -> str | None:
    keys = [headers[name].split(" ", 1) for name in KEY_HEADERS if name in headers]
    words = [word for key in keys for word in key] + api_keys({}, query)
    return next((each.name for each in _ISSUERS if any(word.startswith(each.prefixes) for word in words)), None)


def check_destination(url: str, query: str, headers: Mapping[str, str], known_route: bool, api: str = "") -> None:
    """A gateway that the operator named may take anyone's key on a route that it is known to serve.

    `api` is the one that the operator said the upstream has.
    """
    address = urlsplit(url)
    receiver = next((each.name for each in _ISSUERS if f".{address.hostname}".endswith(f".{each.domain}")), None)
    issuer = issuer_of(headers, query)
    speaks_google = "x-goog-api-key" in headers or (
        not known_route
        and (issuer == "Google" or KEY_PARAMETER in dict(parse_qsl(query)) or bool(_GOOGLE_METHOD.search(address.path)))
    )
    if speaks_google:
        issuer = "Google"
    elif receiver in ("OpenAI", "Anthropic") and "api-key" in headers:
        issuer = issuer or "Azure"
    if issuer and issuer != receiver and (receiver or (speaks_google and api != "gemini")):
        raise RefusedError(
            404,
            f"the request has a credential for {issuer}, and this route's upstream is another provider; "
            "add the right one with --upstream NAME=API:URL, and end the client's base URL in /u/NAME",
        )
