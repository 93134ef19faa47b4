"""Which cached API a request is for, by how its URL ends."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, unquote_plus

from askonce.gateway.types import Incoming
from askonce.providers.base import Api, Json, Vendor
from askonce.providers.registry import ANSWER_APIS, APIS, VENDORS

_MAX_URL = 4096
_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/")
# The longest first, since /chat/completions also ends in /completions.
_PATTERNS = [
    (api, re.compile(f"(?:{api.pattern or re.escape(api.path)})$"))
    for api in sorted(APIS.values(), key=lambda api: -len(api.path))
]


class Route(NamedTuple):
    """What a URL says of a request to a cached API."""

    api: Api
    address: str  # the URL, the same for a whole reply and for a stream
    members: Json  # of the request, which its body leaves out
    selector: str  # the query parameter that asks for the stream's format
    deployment: str = ""

    def incoming(self, vendor: Vendor, query: str, headers: Mapping[str, str], body: bytes, name: str = "") -> Incoming:
        """A key in the query counts as it does in its header. `name` is the upstream's."""
        if query and (vendor.key_parameter or self.selector):
            kept = []
            for parameter in query.split("&"):
                spelled, _, value = parameter.partition("=")
                if spelled == vendor.key_parameter and vendor.key_headers[0] not in headers:
                    headers = {**headers, vendor.key_headers[0]: unquote_plus(value)}
                elif parameter != self.selector:
                    kept.append(parameter)
            query = "&".join(kept)
        incoming = Incoming(vendor, self.api.path, self.address, query, headers, body)
        if not (self.members or name or self.deployment):
            return incoming
        return incoming._replace(url_members=self.members, upstream_name=name, deployment=self.deployment)


def find(vendor: Vendor, method: str, url: str, query: str) -> Route | None:
    """`url` has no query. None if the request is to be passed through."""
    route = _find(vendor.name, url) if method == "POST" and len(url) <= _MAX_URL else None
    if not (route and route.selector) or route.selector in query.split("&"):
        return route
    # Google's generated clients write `$alt=json;enum-encoding=int`. That stays in the key, since the reply differs.
    is_json = all(value.startswith("json") for name, value in parse_qsl(query) if name.lstrip("$") == "alt")
    return route._replace(members=route.members | {"stream": "array"}) if is_json else None


@lru_cache(maxsize=256)
def _find(vendor_name: str, url: str) -> Route | None:
    vendor, spelled = VENDORS[vendor_name], unquote(url)
    for api, pattern in _PATTERNS:
        if api.vendor.name in (vendor.name, *vendor.also_serves) and (found := pattern.search(spelled)):
            members: Json = found.groupdict()
            deployment = named[1] if (named := _DEPLOYMENT.search(spelled)) else ""
            if deployment and vendor.deployment_is_model:
                members["model"] = deployment
            if "stream" not in members:
                return Route(api, url, members, "", deployment)
            members["stream"] = bool(members["stream"])
            selector = ANSWER_APIS[api.path].stream_query if members["stream"] else ""
            return Route(api, spelled[: found.end("model")], members, selector)
    return None
