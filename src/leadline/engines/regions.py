"""A compiler pass for XLA on a CPU, which joins each run of small operations into one function.

XLA launches every fused operation by itself, from a queue that several threads share. At an
agent's sizes that costs several times as much as the arithmetic. It spares only small `while`
loops, by moving them into a call that it marks. This pass does the same for all that lies between a
program's large operations. It comes after XLA's own, and changes nothing that is computed.
"""

import collections
import dataclasses
import functools
import math
import re
import zlib
from pathlib import Path

from jax.extend.xla import register_hlo_module_transformation
from jaxlib import _hlo  # type: ignore[attr-defined]

# The pass applies to functions with this in their names, which are part of the disk cache's keys.
TAG = f"in_regions_{zlib.crc32(Path(__file__).read_bytes())}"

_IN_TURN = 8  # XLA runs up to so many operations in turn, without its queue.
_FREE = {"parameter", "constant", "get-tuple-element", "bitcast", "tuple"}
_SMALL = {"fusion", "copy", "while", "conditional", "call", "reduce", "reduce-window"}
_SMALL |= {"concatenate", "dynamic-update-slice", "dynamic-slice", "slice", "pad", "broadcast"}
_SMALL |= {"add", "subtract", "multiply", "compare", "select", "convert", "and", "or", "not"}
_NEEDS_RUNTIME = {"custom-call", "scatter", "sort", "dot", "convolution", "fft"}
_LARGEST = 2**14  # Elements, beyond which XLA's usual code is faster.

_COMPUTATION = re.compile(r"^((?:ENTRY )?%(\S+) .*\{)\n((?:  .*\n)+)\}.*$", re.MULTILINE)
_LINE = re.compile(r"  (ROOT )?%(\S+) = (\(.*?\)|\S+) ([\w-]+)\((.*?)\)(.*)")
_AFTER = re.compile(r", control-predecessors=\{(.*?)\}")
_NAME = re.compile(r"%([\w.\-]+)")


@dataclasses.dataclass
class _Instruction:
    """One line of HLO. It must come `after` some others, whose arrays it may write over."""

    name: str
    shape: str
    opcode: str
    arguments: str
    attributes: str = ""
    after: list[str] = dataclasses.field(default_factory=list)

    @property
    def operands(self) -> list[str]:
        return _NAME.findall(self.arguments)

    @property
    def size(self) -> int:
        return math.prod(map(int, re.findall(r"\d+", self.shape.partition("[")[2].split("]")[0])))

    def text(self, root: str) -> str:
        after = f", control-predecessors={{{_listed(self.after)}}}" * bool(self.after)
        call = f"{self.opcode}({self.arguments}){self.attributes}{after}"
        return f"  {'ROOT ' * (self.name == root)}%{self.name} = {self.shape} {call}\n"


def _listed(names: list[str]) -> str:
    return ", ".join(f"%{name}" for name in names)


def _parsed(body: str) -> tuple[list[_Instruction], str]:
    """A computation's instructions, and the name of its result."""
    instructions, root = [], ""
    for is_root, name, shape, opcode, arguments, rest in _LINE.findall(body):
        after = _NAME.findall("".join(_AFTER.findall(rest)))
        instructions.append(
            _Instruction(name, shape, opcode, arguments, _AFTER.sub("", rest), after)
        )
        root = name if is_root else root
    return instructions, root


class _Module:
    def __init__(self, text: str) -> None:
        self.bodies = {name: _parsed(body) for _, name, body in _COMPUTATION.findall(text)}
        self.is_small = functools.cache(self._is_small)
        self.launched = set(re.findall(r"^ENTRY %(\S+)", text, re.MULTILINE))
        for name in reversed(self.bodies):  # Callers are printed last.
            for each in self.bodies[name][0] if name in self.launched else ():
                if each.opcode in ("while", "conditional", "call") and not self.fits(each):
                    self.launched |= set(_NAME.findall(each.attributes))

    def fits(self, instruction: _Instruction) -> bool:
        """Whether a region can hold it."""
        opcode, called = instruction.opcode, _NAME.findall(instruction.attributes)
        if opcode == "fusion":
            inner, root = self.bodies[called[0]]
            in_place = any(x.name == root and x.opcode == "dynamic-update-slice" for x in inner)
            plain = "kind=kLoop" in instruction.attributes
            plain &= not any(x.opcode in _NEEDS_RUNTIME for x in inner)
            return plain and (in_place or instruction.size <= _LARGEST)
        if opcode == "constant":  # A region embeds only small ones.
            return instruction.size <= 64
        return opcode in _FREE | _SMALL and (
            opcode.startswith("reduce") or all(map(self.is_small, called))
        )

    def _is_small(self, computation: str) -> bool:
        return all(map(self.fits, self.bodies[computation][0]))

    def stages(self, instructions: list[_Instruction]) -> list[list[_Instruction]]:
        """Each as early as it can be: small ones at odd stages, and others at even ones."""
        stage_of: dict[str, int] = {}
        stages = collections.defaultdict(list)
        for each in instructions:
            stage = max((stage_of[name] for name in (*each.operands, *each.after)), default=0)
            if each.opcode == "tuple":
                stage += stage % 2
            elif each.opcode not in _FREE:
                stage += stage % 2 != self.fits(each)
            stage_of[each.name] = stage
            stages[stage].append(each)
        return [stages[stage] for stage in range(max(stages) + 1)]


def _launches(instructions: list[_Instruction]) -> int:
    return sum(each.opcode not in _FREE for each in instructions)


def _outlined(
    group: list[_Instruction], body: list[_Instruction], root: str, marked: bool
) -> tuple[list[_Instruction], str]:
    """A body with this group of its instructions replaced by a call, and the text of the callee."""
    inside, shapes = {each.name for each in group}, {each.name: each.shape for each in body}
    rest, name = [each for each in body if each.name not in inside], f"{group[0].name}.{len(body)}"
    inputs = list(dict.fromkeys(x for each in group for x in each.operands if x not in inside))
    needed = {root, *(x for each in rest for x in each.operands)}
    outputs = [each.name for each in group if each.name in needed]
    shape = f"({', '.join(shapes[x] for x in outputs)})"
    mark = ', frontend_attributes={xla_cpu_small_call="true"}' * marked
    call = _Instruction(f"{name}.call", shape, "call", _listed(inputs), f", to_apply=%{name}{mark}")
    call.after = list(dict.fromkeys(x for each in group for x in each.after if x not in inside))
    for each in group:
        each.after = [x for x in each.after if x in inside]
    for each in rest:
        each.after = list(dict.fromkeys(call.name if x in inside else x for x in each.after))
    callee = [_Instruction(x, shapes[x], "parameter", str(i)) for i, x in enumerate(inputs)]
    callee += [*group, _Instruction(f"{name}.out", shape, "tuple", _listed(outputs))]
    results = [
        _Instruction(x, shapes[x], "get-tuple-element", f"%{call.name}", f", index={index}")
        for index, x in enumerate(outputs)
    ]
    start = next(index for index, each in enumerate(body) if each is group[0])
    text = _printed(f"%{name} {{", callee, callee[-1].name)
    return [*rest[:start], call, *results, *rest[start:]], text


def _printed(header: str, instructions: list[_Instruction], root: str) -> str:
    return f"{header}\n{''.join(each.text(root) for each in instructions)}}}\n"


def _regrouped(module: _Module, header: str, name: str) -> str:
    (instructions, root), callees = module.bodies[name], ""
    stages = module.stages(instructions)
    body = [each for stage in stages for each in stage]
    for group in stages[1::2]:
        if _launches(group) > 1 or any(each.opcode == "while" for each in group):
            body, text = _outlined(group, body, root, marked=True)
            callees += text
    body.sort(key=lambda each: each.opcode not in ("parameter", "constant"))
    while _launches(body) > _IN_TURN:
        launched = [index for index, each in enumerate(body) if each.opcode not in _FREE]
        group = body[launched[0] : launched[_IN_TURN - 1] + 1]
        body, text = _outlined(group, body, root, marked=False)
        callees += text
    return callees + _printed(header, body, root)


def _transform(serialised: bytes) -> bytes | None:
    if TAG.encode() not in serialised[:200]:
        return None
    options = _hlo.HloPrintOptions()
    options.print_large_constants, options.print_metadata = True, False
    text = _hlo.HloModule.from_serialized_hlo_module_proto(serialised).to_string(options)
    module = _Module(text)

    def rewrite(match: re.Match[str]) -> str:
        return _regrouped(module, match[1], match[2]) if match[2] in module.launched else match[0]

    text = _COMPUTATION.sub(rewrite, text)
    return _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()


register_hlo_module_transformation(_transform, name=TAG, platforms="cpu")
