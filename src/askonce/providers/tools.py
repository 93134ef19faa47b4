"""Tools and answer formats: what a request offers and demands, and signs that the provider searched."""

import re
from collections.abc import Iterable, Iterator

from askonce.providers.base import Json
from askonce.rules.request import Formats

# Each provider has its own name for the option, and nearly all of them say "search".
_SEARCH_OPTION = re.compile(
    r"(?<!re)(?<!beam_)search|grounding|data_?sources|connectors|compound|plugins|mcp_servers", re.I
)
_SEARCH_MODEL = re.compile(r"(?:^|[-_/:.])(?:online|(?:deep)?search|deep-?research|sonar|compound)(?:$|[-_:])", re.I)
_SEARCH_RESULT = re.compile(r"(?<!re)search|citation|grounding|sources|executed_tools|server_(?:side_)?tool", re.I)
_SEARCH_RESULT_TYPES = ("url_citation", "file_citation", "web_search_result_location")
_OFF = (None, False, "off", "none", "never", "disabled", "false")
# These hold the caller's own words or the model's, in which any name may occur.
_FREE_FORM = frozenset(
    """messages input instructions system tools functions tool_choice tool_calls metadata text response_format
    output_config output_format guided_json structured_outputs prediction logprobs""".split()
)
_MAX_DEPTH = 6
_OUTPUT = re.compile(r"(?i)tool_?(?:choice|config)|function_call|format|(?:response_?)?(?:modalities|mime_?type)")
_PROSE = re.compile(r"(?i)'(?:auto|none|text/plain)'|^\['text'\]$")
_LIMIT = re.compile(r"max_?(?:completion|output|new)?_?tokens(?:_to_sample)?|n(?:um)?_predict", re.I)


def asks_for_search(request: Json, model: str) -> bool:
    if request.get("disable_search") is True:
        return False
    return bool(_SEARCH_MODEL.search(model)) or _has_search_option(request, 3)


def shows_search(reply: object, depth: int = _MAX_DEPTH) -> bool:
    """Citations or usage show a search, whatever the provider. Citing the request's own documents does not count."""
    if not depth or not isinstance(reply, dict | list):
        return False
    if isinstance(reply, list):
        return any(_names_page(each) or shows_search(each, depth) for each in reply if isinstance(each, dict))
    if reply.get("type") in _SEARCH_RESULT_TYPES:
        return True
    if reply.get("type") == "text":  # in Anthropic's blocks, a citation's type says what it cites
        return any(each.get("type") in _SEARCH_RESULT_TYPES for each in reply.get("citations") or ())
    return any(
        (_SEARCH_RESULT.search(name) and _has_content(value)) or shows_search(value, depth - 1)
        for name, value in reply.items()
        if name not in _FREE_FORM
    )


def offered_later(turns: Iterable[Json]) -> Iterator[Json]:
    """The tools that are defined in mid-conversation. A reference names one that was defined before."""
    for turn in turns:
        tools = turn.get("tools") or ()
        entries = [*(tools.get("replace") or ()), *(tools.get("add") or ())] if isinstance(tools, dict) else tools
        for part in turn["content"] if isinstance(turn.get("content"), list) else ():
            changes = [part, *(part.get("tool_changes") or ())]
            entries = [*entries, *(each["tool"] for each in changes if each.get("type") == "tool_addition")]
        for entry in entries:
            if "reference" not in entry and not str(entry.get("type")).endswith("_reference"):
                yield entry.get("definition", entry)


def formats_of(request: Json, turns: list[Json]) -> Formats:
    """A turn may change the format from there on."""
    text = None
    for settings in (request, *turns):
        nested = (settings.get(name) for name in ("text", "output_config"))
        formats = [each.get("format") for each in nested if isinstance(each, dict)]
        for each in (*formats, settings.get("response_format"), settings.get("output_format")):
            if isinstance(each, dict):
                is_json = each.get("type") in ("json_object", "json_schema")
                text = (each.get("json_schema") or each).get("schema") or {} if is_json else None
    guided = request.get("guided_json") or (request.get("structured_outputs") or {}).get("json")  # vLLM
    tools = [*(request.get("tools") or ()), *(request.get("functions") or ()), *offered_later(turns)]
    options = (request, request.get("options"), request.get("generationConfig"))
    given = [each for group in options if isinstance(group, dict) for each in group.items()]
    limits = [value for name, value in given if type(value) is int and value > 0 and _LIMIT.fullmatch(name)]
    other = any(value and not _PROSE.search(repr(value)) for name, value in given if _OUTPUT.fullmatch(name))
    return Formats(guided or text, dict(_input_schemas(tools)), min(limits, default=0), other)


def _input_schemas(tools: Iterable[Json]) -> Iterator[tuple[str, object]]:
    for tool in tools:
        function = tool.get("function") or tool
        schema = function.get("parameters", function.get("input_schema"))
        if tool.get("type") == "namespace":
            yield from _input_schemas(tool["tools"])
        elif "name" in function and (schema is not None or tool.get("type") == "function"):
            yield function["name"], schema if function.get("strict") else {}


def _has_search_option(options: Json, depth: int) -> bool:
    for name in options.keys() - _FREE_FORM:
        value = options[name]
        if _SEARCH_OPTION.search(name) and not name.startswith("disable"):
            settings = value if isinstance(value, dict) else {"mode": value}
            switches = [settings.get(each, True) for each in ("mode", "enable", "enabled")]
            if value != [] and not any(each in _OFF for each in switches):
                return True
        elif depth and isinstance(value, dict) and _has_search_option(value, depth - 1):
            return True
    return False


def _names_page(member: Json) -> bool:
    """Whatever a list of results is called, its members have addresses."""
    return any(str(member.get(name)).startswith(("http://", "https://")) for name in ("url", "uri", "link"))


def _has_content(value: object) -> bool:
    """Counts of zero and empty lists are sent whether or not there was a search."""
    if isinstance(value, dict):
        return any(map(_has_content, value.values()))
    return value not in _OFF and bool(value)
