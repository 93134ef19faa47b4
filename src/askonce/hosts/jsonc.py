"""Editing JSON that may have comments and trailing commas, leaving every other byte as it is.

Such a document is a JavaScript expression, so that grammar gives the positions. A new member goes first in its
container, where no comment on an earlier member can come between it and its comma.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

_START = 1  # of the document, within the parentheses that make it an expression
_MAX_DEPTH = 100


class Document:
    """A JSON object. ValueError says why a text is none, or why a path cannot be followed."""

    def __init__(self, text: str) -> None:
        self._load(b"(%b\n)" % (text if text.strip() else "{}\n").encode())
        self._given, self._unchanged = text, self._data
        first = next(iter(_members(self._root)), None)
        self._step = (self._indent_of(first) if first else "") or "  "

    @property
    def text(self) -> str:
        """The text as it was given if nothing has changed, and no text if the changes left an empty object."""
        text = self._data[_START:-2].decode()
        return self._given if self._data == self._unchanged else "" if "".join(text.split()) == "{}" else text

    def get(self, path: Sequence[str]) -> Any:
        node, missing = self._find(path)
        return None if missing else _value(node)

    def set(self, path: Sequence[str], value: object) -> None:
        node, missing = self._find(path)
        if missing:
            for name in reversed(missing[1:]):
                value = {name: value}
            self._insert(node, f"{json.dumps(missing[0])}: ", value)
        elif node.type == "array" and isinstance(value, list) and value and _value(node)[:1] == value[:1]:
            items = _members(node)  # those that stay keep their layout
            kept = max(count for count in range(len(items) + 1) if _value(node)[:count] == value[:count])
            rest = "".join(f", {self._written(each, '')}" for each in value[kept:])
            self._splice(items[kept - 1].end_byte, items[-1].end_byte, rest)
        elif _value(node) != value:
            self._splice(node.start_byte, node.end_byte, self._written(value, self._indent_of(node)))

    def add(self, path: Sequence[str], item: object) -> None:
        """Put an item in an array."""
        node, missing = self._find(path)
        if missing:
            self.set(path, [item])
        elif node.type != "array":
            raise ValueError(f"{'.'.join(path)} is not a list")
        else:
            self._insert(node, "", item)

    def remove(self, path: Sequence[str]) -> None:
        """Remove a member, and the objects that this leaves empty."""
        node, missing = self._find(path)
        if path and not missing:
            assert node.parent is not None
            self._remove(node.parent, path[:-1])

    def remove_items(self, path: Sequence[str], unwanted: Callable[[Any], bool]) -> None:
        while True:
            node, missing = self._find(path)
            items = [] if missing or node.type != "array" else _members(node)
            if (item := next((each for each in items if unwanted(_value(each))), None)) is None:
                return
            self._remove(item, path)

    def _load(self, data: bytes) -> None:
        program = Parser(Language(tree_sitter_javascript.language())).parse(data).root_node
        node = program
        for kind in ("expression_statement", "parenthesized_expression", "object"):
            if program.has_error or [each.type for each in _members(node)] != [kind]:
                raise ValueError("it is not a valid JSON object")
            [node] = _members(node)
        _value(node)
        self._data, self._root = data, node

    def _find(self, path: Sequence[str]) -> tuple[Node, Sequence[str]]:
        """The deepest value on the path, and the names that are missing below it."""
        node = self._root
        for depth, name in enumerate(path):
            if node.type != "object":
                raise ValueError(f"{'.'.join(path[:depth])} is not an object")
            found = [_members(pair)[1] for pair in _members(node) if _value(_members(pair)[0]) == name]
            if len(found) > 1:
                raise ValueError(f"the key {name!r} is given twice")
            if not found:
                return node, path[depth:]
            [node] = found
        return node, ()

    def _insert(self, container: Node, label: str, value: object) -> None:
        outer, members, start = self._indent_of(container), _members(container), container.start_byte + 1
        on_own_line = members and members[0].start_point.row > container.start_point.row
        indent = self._indent_of(members[0]) if on_own_line else outer + self._step
        written = f"\n{indent}{label}{self._written(value, indent)}"
        closed_at_once = container.start_point.row == container.end_point.row
        self._splice(start, start, written + ("," if members else f"\n{outer}" * closed_at_once))

    def _remove(self, member: Node, container_path: Sequence[str]) -> None:
        container = member.parent
        assert container is not None
        if container.named_child_count == 1 and container_path:  # not even a comment is left
            self.remove(container_path)
            return
        code = [each for each in container.children if each.type != "comment"]
        before, after = code[code.index(member) - 1], code[code.index(member) + 1]
        comma = next((each for each in (after, before) if each.type == ","), None)
        previous = member.prev_sibling
        assert previous is not None
        spans = [(previous.end_byte, member.end_byte), *([comma.byte_range] if comma else [])]
        data = self._data
        for start, end in sorted(spans, reverse=True):
            # A line comment must keep the line break that ends it.
            ends_comment = start == previous.end_byte and previous.type == "comment"
            data = data[:start] + b"\n" * (ends_comment and not data[end:].startswith(b"\n")) + data[end:]
        self._load(data)

    def _splice(self, start: int, end: int, text: str) -> None:
        self._load(self._data[:start] + text.encode() + self._data[end:])

    def _written(self, value: object, indent: str) -> str:
        return json.dumps(value, indent=self._step, ensure_ascii=False).replace("\n", f"\n{indent}")

    def _indent_of(self, node: Node) -> str:
        line = self._data[max(self._data.rfind(b"\n", 0, node.start_byte) + 1, _START) : node.start_byte]
        return line[: len(line) - len(line.lstrip())].decode()


def _members(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _value(node: Node, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
    if node.type == "array":
        return [_value(item, depth + 1) for item in _members(node)]
    if node.type == "object" and all(each.type == "pair" for each in _members(node)):
        pairs = (_members(pair) for pair in _members(node))
        return {str(_value(name, depth + 1)): _value(value, depth + 1) for name, value in pairs}
    try:
        return json.loads(node.text or b"")
    except ValueError:
        raise ValueError(f"line {node.start_point.row + 1} is not valid JSON") from None
