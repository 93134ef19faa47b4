"""A definition's syntax, apart from its layout and from the comments that only people read."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from askonce.store.sources import content

# By shape, since every tool has its own: `//go:embed`, `# cython: …`, `// @jsx h`, `/*#__PURE__*/`. Prose is none.
_DIRECTIVE = re.compile(rb"(?:#|//|/\*)\s*(?:[@+]\w|#_|[a-z][\w-]*:(?!//|(?: [A-Za-z]+){3})|export \w+$)")
# Those that only quiet a checker change nothing that runs.
_SILENCER = re.compile(rb"\W+(?:no(?:qa|sec|lint)|[\w-]+: ?(?:ignore|disable|no cover|off|on|skip))\b")
# Any other decorator or attribute may make a help text or a schema of the documentation.
_INERT = re.compile(
    rb"@[\w.]*(?:property|[gs]etter|(?:static|class|abstract)method|overload|override|contextmanager)$"
    rb"|#\[(?:inline|cfg|allow|must_use|test)\b"
)
_COMMA_MAKES_TUPLE = re.compile("subscript|tuple|token_tree|case_")
_BARE = {"expression_list": "tuple", "pattern_list": "tuple_pattern"}  # the same without parentheses
_VERBATIM = ("string_content", "interpolation", "character_literal")  # their children leave out some of the text
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_]+")  # Chinese and Japanese have no spaces
_QUOTED_WORDS = 5


class Syntax(NamedTuple):
    """What runs, and what is only read."""

    digest: str
    comments: list[bytes]  # those that the digest leaves out


def read(nodes: Sequence[Node], code: bytes, without: Sequence[Node] = ()) -> Syntax:
    """Comments on adjacent lines are one, so that wrapping them anew changes nothing."""
    tokens: list[bytes] = []
    comments: list[tuple[int, int]] = []
    skipped, reads_docs = set(without), b"__doc__" in code or b"getdoc(" in code
    docs_act = reads_docs or _is_decorated(nodes)
    waiting: list[tuple[Node, bool] | bytes] = [(node, docs_act) for node in reversed(nodes)]
    while waiting:
        if isinstance(item := waiting.pop(), bytes):
            tokens.append(item)
            continue
        node, docs_act = item
        kind, (start, end) = node.type, node.byte_range
        if node in skipped or kind == "line_continuation":
            continue
        if kind.endswith("comment") or _is_docstring(node):
            text = code[start:end].strip()
            directs = _DIRECTIVE.match(text) and not _SILENCER.match(text)
            if directs or (docs_act and (text.startswith(b"///") or not kind.endswith("comment"))):
                tokens.append(b" ".join(text.split()))
            elif comments and re.fullmatch(rb"\n?[ \t]*", code[comments[-1][1] : start]):
                comments[-1] = (comments[-1][0], end)
            else:
                comments.append((start, end))
        elif kind in ("string_start", "string_end", "'"):
            tokens.append(code[start:end].replace(b"'", b'"'))
        elif not node.child_count or node.has_error or kind in _VERBATIM:
            tokens.append(code[start:end])
        else:
            kind, children = _BARE.get(kind, kind), node.children
            if kind in (*_BARE.values(), "import_from_statement"):
                children = [each for each in children if each.type not in ("(", ")")]
            docs_act = docs_act or _is_decorated(children)
            # The tree shows what parentheses group, but not where they end an optional chain.
            if kind == "parenthesized_expression" and b"?." not in code[start:end]:
                waiting += [(child, docs_act) for child in reversed(children[1:-1])]
            else:
                tokens.append(b"<" + kind.encode())
                waiting += [b">", *((child, docs_act) for child in reversed(list(_significant(kind, children))))]
    digest = content.digest(b"".join(b"%d:%b" % (len(token), token) for token in tokens))
    return Syntax(digest, [code[start:end] for start, end in comments])


def comment_digest(comment: bytes) -> str:
    return content.digest(b"#" + b" ".join(re.sub(rb"(?m)^\s*(?:#+|/[/*]+!?|\*+)|\*/$", b"", comment).split()))


def quoted(comments: Sequence[bytes], answer: str) -> Iterator[bytes]:
    """The comments that share a run of words with the answer, or that it holds whole."""
    said = f" {' '.join(_WORD.findall(answer.casefold()))} "
    for comment in comments:
        own = _WORD.findall(comment.decode(errors="replace").casefold())
        runs = (own[at : at + _QUOTED_WORDS] for at in range(max(len(own) - _QUOTED_WORDS, 0) + 1))
        if own and any(f" {' '.join(run)} " in said for run in runs):
            yield comment


def _is_decorated(nodes: Sequence[Node]) -> bool:
    return any(each.type in ("decorator", "attribute_item") and not _INERT.match(each.text or b"") for each in nodes)


def _is_docstring(node: Node) -> bool:
    """Any plain Python string that stands alone. JavaScript's "use strict" has no `string_start`."""
    string = node.children[0] if node.type == "expression_statement" and node.child_count == 1 else None
    kinds = {each.type for each in string.children} if string and string.type == "string" else set()
    return "string_start" in kinds and "interpolation" not in kinds


def _significant(kind: str, children: list[Node]) -> Iterator[Node]:
    """Less the commas and semicolons that formatters add and remove."""
    code = [each for each in children if not each.is_extra]
    kinds = [each.type for each in code]
    last = len(code) - 1 - (kinds[-1:] in ([")"], ["]"], ["}"]))
    if last > 0 and kinds[last] == "," and code[last - 1].is_named:
        optional = kinds.count(",") > 1 or not _COMMA_MAKES_TUPLE.search(kind)
    else:
        optional = last > 0 and kinds[last] == ";" and kind.endswith(("_statement", "_declaration", "_body"))
        optional = optional and not kinds[0].endswith(("if_expression", "match_expression", "block"))  # Rust's values
    return (each for each in children if not (optional and each == code[last]))
