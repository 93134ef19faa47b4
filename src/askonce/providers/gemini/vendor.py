"""What Gemini's APIs share: credentials, errors, usage and the spelling of names."""

import re

from askonce.providers.base import Json, Terms, Usage, Vendor
from askonce.providers.parsing import count_at, objects_at, text_at

# How a method's path begins. Vertex puts a project, a location and a publisher before it.
MODEL = r"/(?:models|tunedModels|endpoints)/(?P<model>[^/:]+):"

_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_MEDIA = {
    "promptTokensDetails": "input_{}_tokens",
    "cacheTokensDetails": "cache_{}_read_tokens",
    "candidatesTokensDetails": "output_{}_tokens",
}
_WORD_BREAK = re.compile(r"_([a-z])")


def _error_body(status: int, message: str) -> Json:
    name = _STATUSES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
    return {"error": {"code": status, "message": message, "status": name}}


GEMINI = Vendor(
    name="gemini",
    default_url="https://generativelanguage.googleapis.com",
    key_headers=("x-goog-api-key", "authorization"),
    error_body=_error_body,
    package="google.genai",
    base_url_variable="GOOGLE_GEMINI_BASE_URL",
    own_paths=r"^(?:/upload)?/v1(?:alpha|beta1?)/|^/ws/google\.|(?::|%3[aA])[a-z]+[A-Z]\w+$",
    also_serves=("openai",),  # below /v1beta/openai
    key_parameter="key",
)


def camel_case(members: Json) -> Json:
    """The API takes each of its own names in either spelling, and null for a member that is not set."""
    return {
        _WORD_BREAK.sub(lambda found: found[1].upper(), name): value
        for name, value in members.items()
        if value is not None
    }


def usage_in(reply: Json) -> Usage | None:
    """Thoughts are billed as output, and are not in the candidates' count. Cached tokens are in the prompt's."""
    counts = reply.get("usageMetadata")
    prompt = count_at(counts, "promptTokenCount") + count_at(counts, "toolUsePromptTokenCount")
    output = count_at(counts, "candidatesTokenCount") + count_at(counts, "thoughtsTokenCount")
    read = min(prompt, count_at(counts, "cachedContentTokenCount"))
    traffic = text_at(counts, "trafficType").removeprefix("ON_DEMAND").lstrip("_")  # Vertex's word for the tier
    media = tuple(
        (name.format(kind), sum(count_at(each, "tokenCount") for each in found if each.get("modality") == kind.upper()))
        for member, name in _MEDIA.items()
        if (found := objects_at(counts, member))
        for kind in ("audio", "image", "video")
    )
    terms = Terms((traffic or text_at(counts, "serviceTier")).lower())
    return Usage(prompt, output, read, terms=terms, media=media) if prompt else None
