"""The names that a definition calls and reads, each as a chain such as `self.pool.get`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from askonce.store.sources.symbols import MAX_DEPTH, Module, is_function, spelling

Chain = tuple[str, ...]
UNKNOWN = "?"  # starts a chain on a value of unknown type
_MEMBERS = """attribute member_expression selector_expression field_expression field_access scoped_identifier
    method_reference""".split()
_CALLS = """call call_expression new_expression object_creation_expression composite_literal struct_expression
    macro_invocation""".split()
_NAMES = ("identifier", "shorthand_property_identifier", "this", "self", "super", "crate")
_DECLARATIONS = """typed_parameter default_parameter typed_default_parameter assignment required_parameter
    optional_parameter variable_declarator parameter_declaration short_var_declaration var_spec parameter
    let_declaration formal_parameter enhanced_for_statement""".split()
_CHAIN = re.compile(r"[^\W\d][\w$]*(?:(?:\.|::)[^\W\d][\w$]*)*")
_MAX_LINKS = 8


class Use(NamedTuple):
    """One mention of a name."""

    scope: str  # the definition in which it stands
    chain: Chain
    called: bool
    types: tuple[Chain, ...] | None  # if the chain starts at a local variable, what that may be


def within(module: Module, name: str, imported: set[str]) -> Iterator[Use]:
    names = {node: each for each, nodes in module.definitions.items() for node in nodes}
    scopes = ("lambda",) if "python" in module.grammar.loader else ("lambda", "block")

    def visit(node: Node, scope: str, local: dict[str, tuple[Chain, ...]], depth: int) -> Iterator[Use]:
        kind, scope, children = node.type, names.get(node, scope), node.named_children
        if kind in ("type", "type_annotation") or node.is_extra or depth > MAX_DEPTH:
            return
        if (is_function(node) and kind != "method_invocation") or any(each in kind for each in scopes):
            local = dict(local)
        chains = [_chain(node)] if kind in (*_MEMBERS, *_CALLS, *_NAMES, "method_invocation") else []
        if kind == "token_tree":  # a macro's arguments are not parsed
            chains, children = chains_in(node), []
        for chain in chains:
            yield Use(scope, chain, kind not in (*_MEMBERS, *_NAMES), local.get(chain[0]))
        declared = _declared(node) if kind in _DECLARATIONS else []
        if kind.endswith("parameters"):
            declared = [each for each in children if each.type == "identifier"]
        if chains:  # the chain itself is done with, but not the calls and arguments within it
            children = [each for each in children if each.type not in _NAMES]
        label = None if kind.startswith("jsx") else node.child_by_field_name("name")
        for child in children:
            if child not in declared and (child != label or child.named_child_count):
                yield from visit(child, scope, local, depth + 1)
        if node not in names:
            bound = set(map(spelling, declared)) - imported - {"self", "cls", "this"}
            local |= {each: tuple(types_of(node)) or local.get(each, ()) for each in bound}

    for scope, node in module.covered(name):
        for each in module.whole(node):
            yield from visit(each, scope, {}, 0)


def types_of(node: Node) -> list[Chain]:
    """What a variable or a function's result may be, by its declared type or by the call that makes it."""
    fields = [*map(node.child_by_field_name, ("type", "return_type", "result"))]
    typed = next(filter(None, fields), None)
    if node.type == "variable_declarator" and node.parent:
        typed = typed or node.parent.child_by_field_name("type")
    declared = chains_in(typed) if typed else []
    value = node.child_by_field_name("value") or node.child_by_field_name("right")
    while value and value.type in ("expression_list", "unary_expression", "try_expression", "reference_expression"):
        value = value.named_children[0] if value.named_children else None
    made = _chain(value) if value and value.type in _CALLS else ()
    return [*declared, *(each for each in (made, made[:-1]) if each)]  # `Pool::new()` makes a `Pool`


def bases_of(node: Node) -> list[Chain]:
    """What a class extends, a Rust type implements or a Go struct embeds."""
    named = [each for each in node.children if re.search("argument_list|heritage|super|extends", each.type)]
    struct = node.child_by_field_name("type")
    for fields in struct.named_children if struct and struct.type == "struct_type" else ():
        named += [each for each in fields.named_children if not (each.is_extra or each.child_by_field_name("name"))]
    return [chain for each in (*named, *node.children_by_field_name("trait")) for chain in chains_in(each)]


def chains_in(node: Node) -> list[Chain]:
    return [tuple(re.split(r"\.|::", each))[:_MAX_LINKS] for each in _CHAIN.findall(spelling(node))]


def _chain(node: Node, links: int = _MAX_LINKS) -> Chain:
    kind, children = node.type, [each for each in node.named_children if not each.is_extra]
    if kind == "method_invocation":
        owner, name = node.child_by_field_name("object"), spelling(node.child_by_field_name("name"))
        return (*(_chain(owner, links - 1) if links else [UNKNOWN]), name) if owner else (name,)
    if kind in _MEMBERS and children and links:
        return (*_chain(children[0], links - 1), spelling(children[-1]))
    if kind in (*_CALLS, "generic_function") and children and links:
        return _chain(children[0], links - 1)
    if kind in _NAMES:
        return (spelling(node),)
    return next(iter(chains_in(node) if "type" in kind else ()), (UNKNOWN,))


def _declared(node: Node) -> list[Node]:
    named = [each for field in ("name", "pattern", "left") for each in node.children_by_field_name(field)]
    named = named or node.named_children[:1]
    listed = (one for each in named for one in (each.named_children if each.type.endswith("_list") else [each]))
    return [each for each in listed if each.type == "identifier"]
