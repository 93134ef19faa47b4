"""Which variables and attributes a piece of code reads, and which it only counts or logs in."""

import dis
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple

_ADDERS = ("append", "appendleft", "extend", "insert", "add", "update")
_MEMBERS = ("LOAD_ATTR", "LOAD_METHOD")
_STORES = ("STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR")


class Usage(NamedTuple):
    """Names of enclosing variables and of attributes."""

    updated: set[str]  # as in `count += 1`, `seen[prompt] = 1` and `self.calls.append(prompt)`
    read: set[str]  # in any other way


@lru_cache(maxsize=512)
def usage_of(code: CodeType) -> Usage:
    """From the bytecode, since there may be no source. What is not understood counts as read."""
    steps = [step for step in dis.get_instructions(code) if step.positions and step.positions.col_offset is not None]
    targets = {_start(step) for step in steps if step.opname in _STORES}
    dropped = {_start(step) for step, then in pairwise(steps) if (step.opname, then.opname) == ("CALL", "POP_TOP")}
    targets |= dropped & {_start(step) for step in steps if step.opname in _MEMBERS and step.argval in _ADDERS}
    loads = [step for step in steps if step.opname in ("LOAD_DEREF", *_MEMBERS)]
    updates = [step for step in loads if _start(step) in targets]
    for constant, operator, target in zip(steps, steps[1:], steps[2:], strict=False):  # `count = count + 1`
        if isinstance(constant.argval, int) and operator.opname == "BINARY_OP" and _start(target) in targets:
            names = {step.argval for step in steps if _start(step) == _start(target)}
            updates += [s for s in loads if s.argval in names and _start(operator) <= _start(s) < _start(constant)]
    read = {step.argval for step in loads if step not in updates}
    read.update(*(_named_in(each) for each in code.co_consts if isinstance(each, CodeType)))
    if not steps or {"locals", "vars", "eval", "exec"} & {*code.co_names}:
        read |= _named_in(code)
    return Usage({step.argval for step in updates}, read)


@lru_cache(maxsize=128)
def usage_by(kind: type, names: frozenset[str], prefix: str = "") -> Usage:
    """Which of these attributes any method of a class reads, and which those update whose names have the prefix."""
    found = Usage(set(), set())
    for name, member in (each for base in kind.__mro__ for each in vars(base).items()):
        code = getattr(member.fget if isinstance(member, property) else member, "__code__", None)
        if isinstance(code, CodeType) and names & _named_in(code):
            found.read.update(names & usage_of(code).read)
            if name.startswith(prefix) and name != "__init__":
                found.updated.update(names & usage_of(code).updated)
    return found


def _named_in(code: CodeType) -> set[str]:
    inner = (_named_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return {*code.co_freevars, *code.co_names}.union(*inner)


def _start(step: Any) -> tuple[int, int]:
    return step.positions.lineno, step.positions.col_offset
