"""The LLVM instruction that each op of the llvm and rocdl dialects becomes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn

from lanewise.dialects.llvm.arithmetic import Cast, FloatBinary, IntegerBinary
from lanewise.dialects.llvm.attributes import FASTMATH, OVERFLOW, ConstantRange
from lanewise.dialects.llvm.intrinsic_call import RESULT
from lanewise.dialects.llvm.layout import align_of
from lanewise.dialects.llvm.symbols import Func
from lanewise.dialects.llvm.types import Floats, StructType
from lanewise.ir.attributes import quote
from lanewise.ir.core import Op, Value
from lanewise.ir.declare import Declaration
from lanewise.ir.kinds import DICTIONARY, ListOf
from lanewise.ir.types import IntegerType, Type, i32, i64
from lanewise.llvmir.attributes import attribute_of, spell_parameter_attributes, spell_range
from lanewise.llvmir.initializers import spell_literal
from lanewise.llvmir.spelling import (
    PLACEHOLDERS,
    mangle,
    spell_constant,
    spell_global,
    spell_result,
    spell_type,
)

if TYPE_CHECKING:
    from lanewise.dialects.llvm.aggregates import ExtractValue, InsertValue, ShuffleVector
    from lanewise.dialects.llvm.arithmetic import FCmp, ICmp
    from lanewise.dialects.llvm.branches import CondBr, Switch
    from lanewise.dialects.llvm.calls import Call, CallIntrinsic, InlineAsm
    from lanewise.dialects.llvm.intrinsics import Assume, IntrinsicOp, MaskedLoad, MaskedStore
    from lanewise.dialects.llvm.memory import (
        Access,
        Alloca,
        AtomicRMW,
        CmpXchg,
        Fence,
        GetElementPtr,
        LoadOrStore,
    )
    from lanewise.dialects.rocdl.ops import RocdlOp
    from lanewise.llvmir.writer import BodyWriter

# Gives the text after `%name = `, or None when the op needs no instruction of its own.
Writer = Callable[["BodyWriter", Any], str | None]
Argument = tuple[Type, str]

UNIT_FLAGS = {
    "isExact": "exact",
    "isDisjoint": "disjoint",
    "nonNeg": "nneg",
    "weak": "weak",
    "volatile_": "volatile",
}
SIZE_FUNCTIONS = {"workgroup": "__ockl_get_local_size", "grid": "__ockl_get_num_groups"}
_DICTIONARIES = ListOf(DICTIONARY)
_WRITERS: dict[str, Writer] = {}


def _writes(*names: str) -> Callable[[Writer], Writer]:
    def register(write: Writer) -> Writer:
        _WRITERS.update(dict.fromkeys(names, write))
        return write

    return register


@cache
def writer_for(declaration: Declaration) -> Writer:
    cls = declaration.op_class
    if cls.name in _WRITERS:
        return _WRITERS[cls.name]
    if issubclass(cls, IntegerBinary | FloatBinary):
        return _binary
    if issubclass(cls, Cast):
        return _cast
    if getattr(cls, "intrinsic", None):
        return _intrinsic
    return refuse


def refuse(_: object, op: Op) -> NoReturn:
    help = "lower it to the llvm and rocdl dialects first"
    if op.name.startswith(("llvm.", "rocdl.")):
        help = "a module holds functions and globals, and a function holds the other ops"
    elif op.name == "builtin.unrealized_conversion_cast":
        help = "some op next to it has not been lowered; if all have, run reconcile-unrealized-casts"
    raise op.error("has no translation to LLVM IR here", help=help)


def _flags(op: Op) -> str:
    """The keywords between an instruction's name and its operands, each with a space before it."""
    if not op.attrs:
        return ""
    own = [field.name for field in op.declaration.attrs if field.name in op.attrs]
    words = [word for name, word in UNIT_FLAGS.items() if name in own]
    if "overflowFlags" in own:
        words += sorted(OVERFLOW.unwrap(op.attrs["overflowFlags"]), reverse=True)
    if "fastmathFlags" in own and any(Floats.accepts(value.type) for value in _flagged_values(op)):
        words += FASTMATH.show(op.attrs["fastmathFlags"]).strip("<>").split(", ")
    return "".join([f" {word}" for word in words])


def _flagged_values(op: Op) -> list[Value]:
    """LLVM takes fast-math flags only where these are floats."""
    return op.operands if op.name == "llvm.fcmp" else op.results


def _head(op: Op) -> str:
    return op.name[len("llvm.") :] + _flags(op)


@_writes("llvm.mlir.constant", "llvm.mlir.addressof", *PLACEHOLDERS)
def _literal(w: BodyWriter, op: Op) -> None:
    w.names[op.results[0]] = spell_literal(op) or refuse(w, op)


def _binary(w: BodyWriter, op: Op) -> str:
    left, right = op.operands
    return f"{_head(op)} {spell_type(left.type)} {w.names[left]}, {w.names[right]}"


def _cast(w: BodyWriter, op: Op) -> str:
    return f"{_head(op)} {w.typed(op.operands[0])} to {spell_type(op.results[0].type)}"


@_writes("llvm.fneg", "llvm.freeze", "llvm.select", "llvm.extractelement", "llvm.insertelement")
def _with_typed_operands(w: BodyWriter, op: Op) -> str:
    return f"{_head(op)} {', '.join(map(w.typed, op.operands))}"


@_writes("llvm.icmp", "llvm.fcmp")
def _compare(w: BodyWriter, op: ICmp | FCmp) -> str:
    return f"{_head(op)} {op.predicate.removeprefix('_')} {w.typed(op.lhs)}, {w.names[op.rhs]}"


@_writes("llvm.shufflevector")
def _shuffle(w: BodyWriter, op: ShuffleVector) -> str:
    mask = [f"i32 {index}" if index >= 0 else "i32 poison" for index in op.mask]
    return f"{_with_typed_operands(w, op)}, <{len(mask)} x i32> <{', '.join(mask)}>"


@_writes("llvm.extractvalue", "llvm.insertvalue")
def _member(w: BodyWriter, op: ExtractValue | InsertValue) -> str:
    return f"{_with_typed_operands(w, op)}, {', '.join(map(str, op.position))}"


@_writes("llvm.getelementptr")
def _address(w: BodyWriter, op: GetElementPtr) -> str:
    flags = op.no_wrap_flags
    words = " inbounds" if "inbounds_flag" in flags else (" nusw" if "nusw" in flags else "")
    if "nuw" in flags:
        words += " nuw"
    indices = "".join(
        [f", i32 {index}" if isinstance(index, int) else f", {w.typed(index)}" for index in op.indices]
    )
    return f"getelementptr{words} {spell_type(op.elem_type)}, {w.typed(op.base)}{indices}"


@_writes("llvm.alloca")
def _alloca(w: BodyWriter, op: Alloca) -> str:
    space = f", addrspace({op.res.type.space})" if op.res.type.space else ""
    alignment = op.alignment or align_of(op.elem_type)
    return f"alloca {spell_type(op.elem_type)}, {w.typed(op.array_size)}, align {alignment}{space}"


def _ordering(op: Access | Fence, *orderings: str) -> str:
    return f"{f' syncscope({quote(op.syncscope)})' if op.syncscope else ''} {' '.join(orderings)}"


@_writes("llvm.load", "llvm.store")
def _load_or_store(w: BodyWriter, op: LoadOrStore) -> str:
    type = (op.results or op.operands)[0].type
    operands = ", ".join([spell_type(type)] * len(op.results) + [w.typed(operand) for operand in op.operands])
    atomic, ordering = (" atomic", _ordering(op, op.ordering)) if "ordering" in op.attrs else ("", "")
    opcode = op.name.removeprefix("llvm.")
    return f"{opcode}{atomic}{_flags(op)} {operands}{ordering}, align {op.alignment or align_of(type)}"


@_writes("llvm.atomicrmw")
def _read_modify_write(w: BodyWriter, op: AtomicRMW) -> str:
    operands = f"{op.bin_op.removeprefix('_')} {w.typed(op.ptr)}, {w.typed(op.val)}"
    return (
        f"{_head(op)} {operands}{_ordering(op, op.ordering)}, align {op.alignment or align_of(op.val.type)}"
    )


@_writes("llvm.cmpxchg")
def _compare_exchange(w: BodyWriter, op: CmpXchg) -> str:
    orderings = _ordering(op, op.success_ordering, op.failure_ordering)
    return f"{_with_typed_operands(w, op)}{orderings}, align {op.alignment or align_of(op.val.type)}"


@_writes("llvm.fence")
def _fence(w: BodyWriter, op: Fence) -> str:
    return "fence" + _ordering(op, op.ordering)


@_writes("llvm.br")
def _branch(w: BodyWriter, op: Op) -> str:
    return f"br {w.edges(op)[0]}"


@_writes("llvm.cond_br")
def _conditional_branch(w: BodyWriter, op: CondBr) -> str:
    return f"br {w.typed(op.condition)}, {', '.join(w.edges(op))}"


@_writes("llvm.switch")
def _switch(w: BodyWriter, op: Switch) -> str:
    default, *labels = w.edges(op)
    cases = "".join(f"    {op.flag.type} {number}, {label}\n" for number, label in zip(op.numbers, labels))
    return f"switch {w.typed(op.flag)}, {default} [\n{cases}  ]"


@_writes("llvm.return")
def _return(w: BodyWriter, op: Op) -> str:
    return f"ret {w.typed(op.operands[0]) if op.operands else 'void'}"


@_writes("llvm.unreachable")
def _unreachable(w: BodyWriter, op: Op) -> str:
    return "unreachable"


# Calls.


def spell_convention(keyword: str) -> str:
    """With a space after it, or nothing for the default."""
    word = keyword if keyword in ("fastcc", "coldcc") else keyword.removesuffix("cc")
    return "" if keyword == "ccc" else word + " "


def _arguments(w: BodyWriter, values: Sequence[Value]) -> list[Argument]:
    return [(value.type, w.names[value]) for value in values]


def _call(op: Op, callee: str, arguments: list[Argument], convention: str = "", type: str = "") -> str:
    texts = [f"{spell_type(type)} {name}" for type, name in arguments]
    result = type or spell_result([value.type for value in op.results])
    if op.attrs:
        for position, (attrs, (type_, name)) in enumerate(
            zip(attribute_of(op, "arg_attrs", _DICTIONARIES) or (), arguments)
        ):
            texts[position] = f"{spell_type(type_)} {spell_parameter_attributes(op, attrs, type_)}{name}"
        for attrs, value in zip(attribute_of(op, "res_attrs", _DICTIONARIES) or (), op.results):
            result = spell_parameter_attributes(op, attrs, value.type) + result
    return f"call{_flags(op)} {convention}{result} {callee}({', '.join(texts)})"


@_writes("llvm.call")
def _function_call(w: BodyWriter, op: Call) -> str:
    callee = w.names[op.operands[0]] if op.callee is None else spell_global(op.callee)
    # A call whose convention differs from the callee's is undefined, and LLVM would delete it.
    function = w.module.symbols.get(op.callee or "")
    convention = spell_convention(function.c_conv if isinstance(function, Func) else op.c_conv)
    type = spell_type(op.var_callee_type) if op.var_callee_type else ""
    tail = f"{op.tail_call_kind} " if "TailCallKind" in op.attrs else ""
    return tail + _call(op, callee, _arguments(w, op.arguments), convention, type)


@_writes("llvm.call_intrinsic")
def _intrinsic_by_name(w: BodyWriter, op: CallIntrinsic) -> str:
    """Left undeclared, so that LLVM completes the name of an overloaded intrinsic itself."""
    return _call(op, spell_global(op.intrin), _arguments(w, op.operands))


@_writes("llvm.inline_asm")
def _inline_assembly(w: BodyWriter, op: InlineAsm) -> str:
    marks = {
        "sideeffect": op.has_side_effects,
        "alignstack": op.is_align_stack,
        "inteldialect": op.asm_dialect == "intel",
    }
    words = ["asm", *(word for word, present in marks.items() if present), quote(op.asm_string)]
    return _call(op, f"{' '.join(words)}, {quote(op.constraints)}", _arguments(w, op.operands))


def _intrinsic(w: BodyWriter, op: IntrinsicOp | RocdlOp, arguments: list[Argument] | None = None) -> str:
    name, overloads, immediates, returns_like = op.intrinsic or refuse(w, op)
    arguments = arguments or _arguments(w, op.operands)
    for position, key in immediates:
        attribute = op.attrs.get(key) or op.declaration.defaults[key]
        assert attribute.type
        arguments.insert(position, (attribute.type, spell_constant(attribute, attribute.type)))
    inputs = [type for type, _ in arguments]
    if max((*overloads, returns_like or RESULT)) >= len(inputs):
        raise op.error(f"has too few operands for {name}")
    results = [value.type for value in op.results] if returns_like is None else [inputs[returns_like]]
    overloaded = [results[0] if position == RESULT else inputs[position] for position in overloads]
    if op.name == "llvm.intr.frexp" and isinstance(results[0], StructType):
        overloaded = list(results[0].members)  # Each is overloaded by itself.
    callee = w.module.declare(".".join([name, *map(mangle, overloaded)]), inputs, results)
    text = _call(op, callee, arguments, type=_ranged(op, results[0]) if results else "void")
    return f"{w.new_name()} = {text}" if results and not op.results else text


def _ranged(op: Op, type: Type) -> str:
    range = op.attrs.get("range") if "range" in op.declaration.fields else None
    if isinstance(range, ConstantRange) and isinstance(type, IntegerType):
        return spell_range(range, type) + spell_type(type)
    return spell_type(type)


@_writes(*(f"llvm.intr.masked.{name}" for name in ("load", "store", "gather", "scatter")))
def _masked_access(w: BodyWriter, op: MaskedLoad | MaskedStore) -> str:
    arguments = _arguments(w, op.operands)
    if op.results and len(arguments) < 3:  # It has no pass-through value.
        arguments.append((op.results[0].type, "poison"))
    if op.alignment and op.aligned is not None:
        type, pointer = arguments[op.aligned]
        arguments[op.aligned] = type, f"align {op.alignment} {pointer}"
    return _intrinsic(w, op, arguments)


@_writes("llvm.intr.assume")
def _assume(w: BodyWriter, op: Assume) -> str:
    bundles = ", ".join(f"{quote(tag)}({', '.join(map(w.typed, values))})" for tag, values in op.bundles())
    return _intrinsic(w, op, _arguments(w, [op.cond])) + (bundles and f" [ {bundles} ]")


@_writes("rocdl.barrier")
def _fenced_barrier(w: BodyWriter, op: Op) -> str:
    w.emit(op, 'fence syncscope("workgroup") release')
    w.emit(op, f"call void {w.module.declare('llvm.amdgcn.s.barrier', [], [])}()")
    return 'fence syncscope("workgroup") acquire'


@_writes(*(f"rocdl.{extent}.dim.{axis}" for extent in SIZE_FUNCTIONS for axis in "xyz"))
def _launch_size(w: BodyWriter, op: Op) -> str:
    _, extent, _, axis = op.name.split(".")
    type = op.results[0].type
    if not isinstance(type, IntegerType):
        raise op.error(f"gives an integer, not {type}")
    callee = w.module.declare(SIZE_FUNCTIONS[extent], [i32], [i64])
    call = f"call {_ranged(op, i64)} {callee}(i32 {'xyz'.index(axis)})"
    if type is i64:
        return call
    return f"{'trunc' if type.bits < 64 else 'zext'} i64 {w.emit(op, call, named=True)} to {type}"
