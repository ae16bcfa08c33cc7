"""Turns an op into an `Instruction`: one name for all its spellings, with its attributes as immediates."""

from __future__ import annotations

from functools import cache

from lanewise.dialects.llvm.arithmetic import FCmp, ICmp
from lanewise.dialects.llvm.attributes import MMRATag
from lanewise.dialects.llvm.calls import Call, CallIntrinsic
from lanewise.dialects.llvm.intrinsic_call import Intrinsic, stems
from lanewise.dialects.llvm.layout import align_of
from lanewise.dialects.llvm.memory import Access, AtomicRMW, CmpXchg, Fence, Load, LoadOrStore
from lanewise.ir.attributes import ArrayAttr, IntegerAttr
from lanewise.ir.core import Op
from lanewise.simulator.frontends.llvm.values import Tree, as_value, is_aggregate, members, value_shape
from lanewise.simulator.graph.effects import Ordering, Scope
from lanewise.simulator.graph.nodes import I32, Node, const
from lanewise.simulator.instructions.instruction import Instruction, PointerShape, ValueShape
from lanewise.simulator.instructions.registry import first_known
from lanewise.simulator.state import Space

_SCOPES = {"singlethread": Scope.LANE, "wavefront": Scope.WAVE, "workgroup": Scope.WORKGROUP}
_ACQUIRING, _RELEASING = ("acquire", "acq_rel", "seq_cst"), ("release", "acq_rel", "seq_cst")
_FOR_NATIVE_ADD = ("rocdl.ignore_denormal_mode", "rocdl.no_fine_grained_memory")
_SPACE_TAG, _TAGGED_SPACES = "amdgpu-synchronize-as", {"global": Space.GLOBAL, "local": Space.LDS}


def spelling(op: Op) -> str:
    """What the source calls it."""
    if isinstance(op, CallIntrinsic):
        return op.intrin
    return op.callee if isinstance(op, Call) and op.callee else op.name


@cache
def instruction_name(spelt: str, is_call: bool) -> str:
    """`add`, `fma` and `amdgcn.s.barrier`, whether written as an op or as an intrinsic with its types."""
    if is_call and not spelt.startswith("llvm."):
        return f"@{spelt}"
    name = spelt.replace("rocdl.", "amdgcn.").replace("_", ".").removeprefix("llvm.")
    candidates = list(stems(name.removeprefix("intr.")))
    if candidates[-1] == "trunc" and (is_call or name.startswith("intr.")):
        return "ftrunc"  # LLVM gives one name to a cast and an intrinsic.
    return first_known(*candidates) or candidates[-1]


def _name(op: Op) -> str:
    if isinstance(op, ICmp | FCmp):
        return f"{op.name.removeprefix('llvm.')}.{op.predicate.strip('_')}"
    if isinstance(op, AtomicRMW):
        if op.bin_op == "fadd" and all(leave in op.attrs for leave in _FOR_NATIVE_ADD):
            return "amdgcn.global.atomic.fadd"
        return f"atomicrmw.{op.bin_op.strip('_')}"
    if "isDisjoint" in op.attrs and op.name == "llvm.or":
        return "disjoint"
    return instruction_name(spelling(op), isinstance(op, Call | CallIntrinsic))


def translate(op: Op, args: list[Tree]) -> Instruction:
    operands = [arg if type(arg) is Node else as_value(arg) for arg in args]
    shapes = [value_shape(operand.type) for operand in op.operands]
    intrinsic: Intrinsic | None = getattr(type(op), "intrinsic", None)
    for position, attribute in intrinsic.immediates if intrinsic else ():
        given = op.attrs.get(attribute)
        bits = given.value & (1 << given.type.bits) - 1 if isinstance(given, IntegerAttr) else 0
        operands.insert(position, const(bits, 4))
        shapes.insert(position, I32)
    results: list[ValueShape] = []
    for type_ in [result.type for result in op.results]:
        results += (
            [value_shape(each) for each, _ in members(type_)] if is_aggregate(type_) else [value_shape(type_)]
        )
    if isinstance(op, Access | Fence):
        return Instruction(_name(op), operands, shapes, results, op.location, ordering_of(op), _alignment(op))
    return Instruction(_name(op), operands, shapes, results, op.location)


def _alignment(op: Access | Fence) -> int:
    if not isinstance(op, LoadOrStore):
        return 1  # Atomics have a check of their own.
    moved = (op.results if isinstance(op, Load) else op.operands)[0].type
    return op.alignment or align_of(moved.element)  # Few who leave it out mean a whole vector's.


def ordering_of(op: Access | Fence) -> Ordering | None:
    if isinstance(op, CmpXchg):
        order = (
            "acq_rel"
            if op.failure_ordering in _ACQUIRING and op.success_ordering == "release"
            else op.success_ordering
        )
    else:
        assert isinstance(op, LoadOrStore | AtomicRMW | Fence)
        order = op.ordering
    if order == "not_atomic":
        return Ordering() if isinstance(op, Access) and op.volatile_ else None
    scope = op.syncscope or ""
    acquires = order in _ACQUIRING and (bool(op.results) or isinstance(op, Fence))
    releases = order in _RELEASING and not isinstance(op, Load)
    ordering = Ordering(_SCOPES.get(scope.removesuffix("-one-as"), Scope.DEVICE), acquires, releases)
    return ordering._replace(spaces=spaces) if (spaces := _ordered_spaces(op, scope)) else ordering


def _ordered_spaces(op: Access | Fence, scope: str) -> tuple[Space, ...]:
    """Nothing, unless the op narrows them."""
    if scope.endswith("one-as") and isinstance(op, Access):
        address = value_shape(op.operands[op.name == "llvm.store"].type)
        if isinstance(address, PointerShape) and address.space is not None:
            return (address.space,)
    given = op.attrs.get("llvm.mmra")
    tags = [
        tag for tag in (given.value if isinstance(given, ArrayAttr) else [given]) if isinstance(tag, MMRATag)
    ]
    named = {tag.suffix for tag in tags if tag.prefix == _SPACE_TAG}
    return tuple(space for name, space in _TAGGED_SPACES.items() if name in named)
