"""The definitions in a source file, by their dotted names. A grammar is imported when a file first needs it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib import import_module
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached
from tree_sitter import Language, Node, Parser


class Grammar(NamedTuple):
    """What marks a definition in one language, by the types of its syntax nodes."""

    loader: str  # module:function
    scopes: Mapping[str, str]  # definitions that may hold others, each with the field that names it
    values: Mapping[str, str]  # those that count only outside functions, such as constants and fields
    wrappers: str = ""  # parents that belong to the definition: decorators, `export`, `const`
    prefixes: str = ""  # earlier siblings that do: attributes
    functions: str = ""  # the nodes within which `values` are local


def _named(types: str, **other_fields: str) -> dict[str, str]:
    return dict.fromkeys(types.split(), "name") | other_fields


_PYTHON = Grammar(
    "tree_sitter_python:language",
    _named("function_definition class_definition"),
    {"assignment": "left", "augmented_assignment": "left", "type_alias_statement": "left"},
    wrappers="decorated_definition",
    functions="function_definition lambda",
)
_JAVASCRIPT = Grammar(
    "tree_sitter_javascript:language",
    _named(
        """function_declaration generator_function_declaration class_declaration abstract_class_declaration
        method_definition function_signature method_signature abstract_method_signature interface_declaration
        type_alias_declaration enum_declaration internal_module module"""
    ),
    _named(
        "variable_declarator public_field_definition property_signature",
        field_definition="property",
        pair="key",
        assignment_expression="left",
    ),
    wrappers="export_statement lexical_declaration variable_declaration ambient_declaration",
    prefixes="decorator",
    functions="""function_declaration generator_function_declaration function_expression arrow_function
    method_definition""",
)
_GO = Grammar(
    "tree_sitter_go:language",
    _named("function_declaration method_declaration type_spec type_alias method_elem"),
    _named("const_spec var_spec field_declaration"),
    wrappers="const_declaration",  # with iota, a constant's value depends on those before it
    functions="function_declaration method_declaration func_literal",
)
_RUST = Grammar(
    "tree_sitter_rust:language",
    _named(
        """function_item function_signature_item struct_item enum_item union_item trait_item mod_item type_item
        macro_definition const_item static_item""",
        impl_item="type",
    ),
    _named("field_declaration enum_variant"),
    prefixes="attribute_item",
)
_JAVA = Grammar(
    "tree_sitter_java:language",
    _named(
        """class_declaration interface_declaration enum_declaration record_declaration annotation_type_declaration
        method_declaration constructor_declaration compact_constructor_declaration"""
    ),
    _named("variable_declarator enum_constant"),
    wrappers="field_declaration constant_declaration",
    functions="method_declaration constructor_declaration compact_constructor_declaration lambda_expression",
)
GRAMMARS = {
    suffix: grammar
    for suffixes, grammar in (
        (".py .pyi", _PYTHON),
        (".js .jsx .mjs .cjs", _JAVASCRIPT),
        (".ts .mts .cts", _JAVASCRIPT._replace(loader="tree_sitter_typescript:language_typescript")),
        (".tsx", _JAVASCRIPT._replace(loader="tree_sitter_typescript:language_tsx")),
        (".go", _GO),
        (".rs", _RUST),
        (".java", _JAVA),
    )
    for suffix in suffixes.split()
}
MAX_DEPTH = 200
_STATEMENTS = ("expression_statement", "var_declaration", "type_declaration")  # comments stand outside these
_REQUIRE = re.compile(rb"[^=]*=\s*require\([^()]*\)$")
_FILLS = re.compile(rb"(\w+)(?:\[|\.\w+\()")  # as `TABLE[key] = value` and `TABLE.update(more)` do
_IMPORTS = frozenset(
    "import_statement import_from_statement export_statement import_spec use_declaration import_declaration".split()
)


class Module(NamedTuple):
    """A parsed file. Overloads, `impl` blocks and the like give a name several definitions."""

    grammar: Grammar
    code: bytes
    root: Node
    definitions: dict[str, list[Node]]
    imports: list[Node]

    def covered(self, name: str) -> list[tuple[str, Node]]:
        """The outermost definitions of the name and of its members, which in Go and Rust lie outside it."""
        found = [(each, node) for each, nodes in self.definitions.items() if is_within(each, name) for node in nodes]
        outermost: list[tuple[str, Node]] = []
        for each, node in sorted(found, key=lambda pair: (pair[1].start_byte, -pair[1].end_byte)):
            if not outermost or node.start_byte >= outermost[-1][1].end_byte:
                outermost.append((each, node))
        return outermost

    def is_type(self, name: str) -> bool:
        """Whether it is a class or the like, and so neither a function nor a value."""
        nodes = self.definitions.get(name, ())
        return any(each.type in self.grammar.scopes and not is_function(each) for each in nodes)

    def methods(self, name: str) -> list[Node]:
        members = (nodes for each, nodes in self.definitions.items() if each.rpartition(".")[0] == name)
        return [each for nodes in members for node in nodes if is_function(node) for each in self.whole(node)]

    def whole(self, node: Node) -> list[Node]:
        """A definition with its wrappers and attributes, and the comments above and beside it."""
        while node.parent and node.parent.type in self.grammar.wrappers.split():
            node = node.parent
        nodes, outer = [node], node
        while outer.parent and outer.parent.named_child_count == 1 and outer.parent.type in _STATEMENTS:
            outer = outer.parent
        earlier, later = outer.prev_named_sibling, outer.next_named_sibling
        while earlier and (earlier.is_extra or earlier.type in self.grammar.prefixes.split()):
            nodes, earlier = [earlier, *nodes], earlier.prev_named_sibling
        beside = later and later.is_extra and b"\n" not in self.code[node.end_byte - 1 : later.start_byte]
        return [*nodes, later] if later and beside else nodes

    def text(self, definitions: Iterable[list[Node]], without: Iterable[Node] = ()) -> bytes:
        """Formats 1 and 2 hold digests of this very text."""
        pieces, covered, gaps = [], 0, sorted(each.byte_range for each in without)
        for start, end in sorted(map(_span, definitions), key=lambda span: (span[0], -span[1])):
            if start >= covered:
                before = self.code[self.code.rfind(b"\n", 0, start) + 1 : start]
                cuts = [start, *(at for gap in gaps if start <= gap[0] < end for at in gap), end]
                kept = [self.code[low:high] for low, high in zip(cuts[::2], cuts[1::2], strict=True)]
                pieces += [b"" if before.strip() else before, *filter(bytes.strip, kept), b"\n"]
                covered = end
        return b"".join(pieces)


@cached(LRUCache(2**23 + 2**20, lambda module: len(module.code) + 2**14), lock=Lock())  # a tree is many times its text
def parse(suffix: str, code: bytes) -> Module:
    grammar, definitions, imports, statements = GRAMMARS[suffix], defaultdict(list), [], []
    root = Parser(_language(grammar.loader)).parse(code).root_node
    functions = grammar.functions.split()
    waiting: list[tuple[Node, str, bool, int]] = [(root, "", False, 0)]
    while waiting:
        node, scope, local, depth = waiting.pop()
        kind = node.type
        if field := grammar.scopes.get(kind) or (None if local else grammar.values.get(kind)):
            names = [scope + name for name in _names(node, field)]
            for name in names:
                definitions[name].append(node)
            scope = f"{names[0]}." if names else scope
        if kind in _IMPORTS or (kind == "variable_declarator" and _REQUIRE.match(code, *node.byte_range)):
            imports.append(node)
        elif kind == "expression_statement" and not (scope or local):
            statements.append(node)
        if depth < MAX_DEPTH:
            local = local or kind in functions
            waiting += [(child, scope, local, depth + 1) for child in node.named_children]
    module = Module(grammar, code, root, dict(definitions), imports)
    for node in statements:
        name = found[1].decode() if (found := _FILLS.match(code, *node.byte_range)) else ""
        if name in definitions and not module.is_type(name) and definitions[name][0] not in imports:
            definitions[name].append(node)
    return module


def is_within(name: str, outer: str) -> bool:
    return name == outer or name.startswith(f"{outer}.")


def is_function(node: Node) -> bool:
    return any(word in node.type for word in ("function", "method", "constructor", "macro"))


def spelling(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


@cache
def _language(loader: str) -> Language:
    module, _, function = loader.partition(":")
    return Language(getattr(import_module(module), function)())


def _names(node: Node, field: str) -> Iterator[str]:
    receiver = node.child_by_field_name("receiver")
    prefix = f"{_type_name(receiver.named_children[0])}." if receiver and receiver.named_children else ""
    for named in node.children_by_field_name(field):
        several = named.type.endswith(("pattern", "pattern_list"))
        yield from (prefix + _type_name(each) for each in (named.named_children if several else [named]))


def _type_name(node: Node) -> str:
    """`Stack` for `Stack<T>`, `&Stack`, `a::Stack` and `s *Stack[T]`."""
    while node.type.endswith(("type", "type_identifier", "parameter_declaration")) and node.named_children:
        node = node.child_by_field_name("type") or node.child_by_field_name("name") or node.named_children[0]
    return spelling(node).strip("\"'")


def _span(whole: list[Node]) -> tuple[int, int]:
    own = [each for each in whole if not each.is_extra] or whole
    start, node = own[0].start_byte, own[-1]
    # A Python block takes in the comments that follow it.
    while code := [child for child in node.children if "comment" not in child.type]:
        if code[-1].end_byte < node.end_byte and code[-1] == node.children[-1]:
            break
        node = code[-1]
    return start, node.end_byte
