"""The interactions of a VCR cassette in YAML, read one at a time."""

from collections.abc import Iterator
from typing import Any, TextIO

import yaml
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.resolver import Resolver

from askonce.files.records import MAX_RECORD_CHARS, TOO_LONG, BadLineError, Record

_LISTS = ("interactions", "http_interactions")


class _Loader(Composer, CParser, SafeConstructor, Resolver):
    """The safe loader on libyaml's parser, with a composer that can stop after each item."""

    def __init__(self, data: TextIO) -> None:
        CParser.__init__(self, data)
        for base in (Composer, SafeConstructor, Resolver):
            base.__init__(self)
        self.size = 0  # of the current item, with its aliases written out
        self._sizes: dict[str, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        before = self.size
        if isinstance(event, yaml.AliasEvent):
            self.size += self._sizes.get(str(event.anchor), MAX_RECORD_CHARS)  # one inside its own anchor has no end
        self.size += len(getattr(event, "value", "")) + 1
        if self.size > MAX_RECORD_CHARS:
            raise BadLineError(event.start_mark.line + 1, TOO_LONG)
        node = super().compose_node(parent, index)
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self._sizes[event.anchor] = self.size - before
        return node


def _as_text(_loader: Any, node: yaml.Node) -> str | None:
    return node.value if isinstance(node, yaml.ScalarNode) else None


# Dates stay text, as in JSON. Python's own tags, which some cassettes have, build no objects.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _as_text)
_Loader.add_constructor(None, _as_text)


def read_cassette(data: TextIO) -> Iterator[Record]:
    loader: Any = _Loader(data)
    line, listed = 1, False
    try:
        while loader.check_event(yaml.StreamStartEvent, yaml.DocumentStartEvent):
            loader.get_event()
        if isinstance(loader.get_event(), yaml.MappingStartEvent):
            while not loader.check_event(yaml.MappingEndEvent):
                if loader.compose_node(None, None).value in _LISTS and loader.check_event(yaml.SequenceStartEvent):
                    listed = bool(loader.get_event())
                    while not loader.check_event(yaml.SequenceEndEvent):
                        line, loader.size = loader.peek_event().start_mark.line + 1, 0
                        yield line, loader.construct_document(loader.compose_node(None, None))
                    loader.get_event()
                else:
                    loader.compose_node(None, None)
    except RecursionError:
        raise BadLineError(line, "the YAML is nested too deep") from None
    except (yaml.YAMLError, ValueError) as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", getattr(error, "reason", error))
        raise BadLineError(mark.line + 1 if mark else line, f"this is not valid YAML ({cause})") from None
    if not listed:
        raise BadLineError(1, "this YAML is not a VCR cassette: it has no list of interactions")
