"""Which names a piece of code reads, changes, or computes from another, without running it."""

import ast
import contextlib
import dis
import inspect
import itertools
import textwrap
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import NamedTuple

_STORES = {"STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR"}
_CHANGE_THEIR_OWNER = {
    *("append", "appendleft", "extend", "extendleft", "insert", "add", "update", "setdefault"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear"),
    *("sort", "reverse", "rotate", "fill"),
}
_CHANGE_THEIR_ARGUMENT = {"shuffle", "heappush", "heappop", "copyto"}


class Mutated(NamedTuple):
    attributes: set[str]
    variables: set[str]


def blocks(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from blocks(constant)


def names_in(function: FunctionType, operation: str) -> set[str]:
    """The names to which a function applies one bytecode operation."""
    steps = (step for block in blocks(function.__code__) for step in dis.get_instructions(block))
    return {step.argval for step in steps if step.opname == operation}


def arguments(function: FunctionType) -> tuple[str, ...]:
    code = function.__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def reached(methods: list[tuple[str, FunctionType]], entries: Iterable[str]) -> list[FunctionType]:
    """The methods named in `entries`, and all that they call."""
    names: set[str] = set()
    waiting = set(entries)
    while waiting:
        names |= waiting
        called = (b for name, f in methods if name in waiting for b in blocks(f.__code__))
        waiting = {name for block in called for name in block.co_names} - names
    return [function for name, function in methods if name in names]


def mutated(function: FunctionType) -> Mutated:
    """What a function changes in place, as in `self.seen.append(x)` or `VISITS[x] += 1`."""
    found = Mutated(set(), set())
    for block in blocks(function.__code__):
        steps = list(dis.get_instructions(block))
        # All the steps of `self.seen[x].append` start at one place in the text.
        chains: dict[object, list[dis.Instruction]] = {}
        aliases, changed = {}, set()
        for step, following in itertools.pairwise(steps):
            chains.setdefault(_start(step), []).append(step)
            if step.opname == "LOAD_ATTR" and following.opname == "STORE_FAST":
                aliases[following.argval] = step.argval
            is_member = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
            if step.opname in _STORES or (is_member and step.argval in _CHANGE_THEIR_OWNER):
                changed.add(_start(step))
            elif step.opcode in dis.hasname and step.argval in _CHANGE_THEIR_ARGUMENT:
                changed.add(_start(following))
        for start in changed:
            loads = [s for s in chains.get(start, []) if s.opname.startswith("LOAD_")]
            variables = [s.argval for s in loads[:1] if isinstance(s.argval, str)]
            attributes = [s.argval for s in loads if s.opname == "LOAD_ATTR"]
            found.attributes.update(attributes[:1], (aliases[v] for v in variables if v in aliases))
            if not set(attributes) - _CHANGE_THEIR_OWNER:
                found.variables.update(variables)
    return found


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def computed_from(name: str, functions: Iterable[FunctionType]) -> set[str]:
    """`name`, and the variables and attributes that `functions` compute from it."""
    flows: list[tuple[set[str], set[str]]] = []
    for function in functions:
        with contextlib.suppress(OSError, SyntaxError):  # Code typed at a prompt has no source.
            tree = ast.parse(textwrap.dedent(inspect.getsource(function.__code__)))
            flows.extend(flow for node in ast.walk(tree) for flow in _flows(node))
    found = {name, f"_{name}"}
    while more := {n for read, written in flows if read & found for n in written} - found:
        found |= more
    return found


def _flows(node: ast.AST) -> Iterator[tuple[set[str], set[str]]]:
    """The names that a statement reads, paired with those that it writes as a result."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            yield from zip(map(_read, values), map(_written, targets), strict=True)
        case ast.Assign(value=value) | ast.AugAssign(value=value) | ast.Expr(value=value):
            yield _read(value), _written(node)
        case ast.AnnAssign(value=ast.expr() as cause) | ast.For(iter=cause):
            yield _read(cause), _written(node)
        case ast.If(test=test) | ast.While(test=test):
            yield _read(test), _written(node)
        case ast.FunctionDef(name=name) if name != "__init__":
            yield _read(node), {name}


def _read(node: ast.AST) -> set[str]:
    """Variables, attributes, and keys such as the one in `config["size"]`."""
    parts = (vars(n).get(key) for n in ast.walk(node) for key in ("id", "attr", "value"))
    return {part for part in parts if isinstance(part, str)}


def _written(node: ast.AST) -> set[str]:
    written = set()
    for part in ast.walk(node):
        if isinstance(part, ast.Attribute) and part.attr in _CHANGE_THEIR_OWNER:
            written |= _root(part.value)
        elif isinstance(getattr(part, "ctx", None), ast.Store):
            written |= _root(part)
    return written


def _root(node: ast.AST) -> set[str]:
    match node:
        case ast.Subscript(value=value):
            return _root(value)
        case ast.Attribute(attr=name) | ast.Name(id=name) if name != "self":
            return {name}
    return set()
