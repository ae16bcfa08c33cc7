"""Takes device code all the way to llvm and rocdl ops, with the rules of all named passes in one walk."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.dialects.builtin import UnrealizedConversionCast
from lanewise.dialects.llvm.aggregates import ExtractValue
from lanewise.dialects.llvm.layout import DATA_LAYOUT
from lanewise.ir.attributes import StringAttr
from lanewise.ir.cfg import reverse_postorder
from lanewise.ir.core import Op, Value
from lanewise.ir.effects import remove_dead_ops
from lanewise.ir.rewrite import CAST, RuleSet
from lanewise.ir.types import IntegerType, i32, spell_types, vector
from lanewise.passes.lower import intrinsics_to_ocml
from lanewise.passes.lower.conversion.kernel_rewriter import KernelRewriter
from lanewise.passes.lower.gpu.to_rocdl import gather_rules
from lanewise.passes.lower.memref import device_memory
from lanewise.passes.lower.vector import buffer_gathers, odd_lengths, odd_widths
from lanewise.passes.transform import reconcile_unrealized_casts
from lanewise.target import Target

_shortcuts = RuleSet()
_LOWEST = ("llvm.", "rocdl.")


@_shortcuts.rule
def use_known_member(op: ExtractValue, b: KernelRewriter) -> Value | None:
    return b.known_member(op.operands[0], op.attrs["position"].value)


@_shortcuts.rule
def drop_cast(op: UnrealizedConversionCast, b: KernelRewriter) -> Sequence[Value] | None:
    values = b.all_lowered(op.operands)
    fits = [value.type for value in values] == [b.types[result.type] for result in op.results]
    return values if fits else None


@_shortcuts.named("rocdl.ptr.s.buffer.load")
def load_through_descriptor_words(op: Op, b: KernelRewriter) -> Value:
    """LLVM 22's intrinsic takes the descriptor as four words."""
    descriptor, offset = b.all_lowered(op.operands)
    words = b.bitcast(b.llvm.ptrtoint(descriptor, type=IntegerType(128)), vector(4, i32))
    operands = [words, offset, b.literal(op.attrs["aux"], i32)]
    return b.llvm.call_intrinsic(
        operands, intrin="llvm.amdgcn.s.buffer.load", type=op.results[0].type
    ).results[0]


_ACCESS_RULES = RuleSet.deferred({"affine": "passes.lower.affine"}, "access_rules") | RuleSet.deferred(
    {"vector.mask": "passes.lower.vector.masking"}
)
_BEFORE_LLVM = {
    "memref": "passes.lower.memref.expand_strided_metadata",
    "affine": "passes.lower.affine",
    "scf": "passes.lower.scf_to_cf",
}
_RULES = (
    reconcile_unrealized_casts.rules
    | _shortcuts
    | device_memory.without_heap
    | buffer_gathers.rules
    | odd_lengths.rules
    | RuleSet.deferred(dict.fromkeys(("math", "arith.remf"), "passes.lower.native_math"))
    | RuleSet.deferred(_BEFORE_LLVM)
    | intrinsics_to_ocml.rules
    | gather_rules("HIP")
)


def spell_out_accesses(module: Op, target: Target) -> None:
    """Give each access its indices and its mask as operands, which is where later steps look for them."""
    if any(map(_ACCESS_RULES.for_class, set(map(type, module.walk())))):
        KernelRewriter(_ACCESS_RULES, target).run(module)


def lower_kernels(module: Op, target: Target) -> None:
    """`module` holds one gpu.module."""
    (device,) = module.regions[0].entry.ops
    ops = list(device.walk())
    for region in [region for op in ops for region in op.regions if len(region.blocks) > 1]:
        reached = set(reverse_postorder(region))  # No branch would convert the arguments of the others.
        region.blocks = [block for block in region.blocks if block in reached]
    device_memory.mark_carried_allocations(ops)
    device.attrs["llvm.data_layout"] = StringAttr(DATA_LAYOUT)
    (rewriter := KernelRewriter(_RULES, target)).run(device)
    remove_dead_ops(device)
    if any(map(odd_widths.is_odd, rewriter.types.values())):
        odd_widths.remove_odd_vectors(device, target)
    _refuse_leftovers(device)


def _refuse_leftovers(device: Op) -> None:
    left = [op for op in device.walk() if not op.name.startswith(_LOWEST)][1:]
    if left:
        # A cast is only the trace of another op, if there is one.
        op = next((op for op in left if op.name != CAST), left[0])
        types = [spell_types(value.type for value in values) for values in (op.operands, op.results)]
        raise op.error(
            "cannot be lowered for a kernel"
            + (" with the types ({}) -> ({})".format(*types) if any(types) else ""),
            help="Lanewise's page on lowering lists what a kernel may use",
        )
