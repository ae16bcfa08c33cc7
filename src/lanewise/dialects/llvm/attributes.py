"""The llvm dialect's attributes, and the kinds that its ops declare."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from lanewise.dialects.llvm.dialect import llvm
from lanewise.ir.attributes import Attribute, quote
from lanewise.ir.interned import lazy
from lanewise.ir.kinds import Enum, Flags, Int, Whole
from lanewise.ir.types import IntegerType, Type, i32, i64

if TYPE_CHECKING:
    from lanewise.ir.attribute_parser import AttributeParser


@llvm.attribute("constant_range")
class ConstantRange(Attribute):
    """The integers from `lower` up to, but without, `upper`."""

    width: int
    lower: int
    upper: int

    @classmethod
    def parse(cls, parser: AttributeParser) -> Attribute:
        parser.expect("<")
        if not isinstance(type := parser.type(), IntegerType):
            raise parser.error(f"a range is of an integer type, not of {type}", parser.position - 1)
        parser.expect(",")
        lower = parser.number(type)
        parser.expect(",")
        upper = parser.number(type)
        parser.expect(">")
        return cls(type.bits, lower, upper)

    def spell(self) -> str:
        return f"#llvm.constant_range<i{self.width}, {self.lower}, {self.upper}>"


@llvm.attribute("mmra_tag")
class MMRATag(Attribute):
    """Narrows what a fence or an atomic orders, for example to LDS only."""

    prefix: str
    suffix: str

    @classmethod
    def parse(cls, parser: AttributeParser) -> Attribute:
        parser.expect("<")
        prefix = parser.string()
        parser.expect(":")
        suffix = parser.string()
        parser.expect(">")
        return cls(prefix, suffix)

    def spell(self) -> str:
        return f"#llvm.mmra_tag<{quote(self.prefix)}:{quote(self.suffix)}>"


@llvm.attribute("target_features")
class TargetFeatures(Attribute):
    features: tuple[str, ...]

    @classmethod
    def parse(cls, parser: AttributeParser) -> Attribute:
        parser.expect("<")
        features = parser.list_in("[]", parser.string)
        parser.expect(">")
        return cls(tuple(features))

    def spell(self) -> str:
        return f"#llvm.target_features<[{', '.join(map(quote, self.features))}]>"


class Record(Attribute):
    """`#llvm.mnemonic<key = value, ...>`. A value is an attribute or a keyword. Nested, it needs no name."""

    mnemonic: str
    entries: tuple[tuple[str, str | Attribute], ...]

    @lazy
    def value(self) -> dict[str, str | Attribute]:
        return dict(self.entries)

    def spell(self) -> str:
        entries = ", ".join(f"{key} = {value}" for key, value in self.entries)
        return f"{self.mnemonic and '#llvm.'}{self.mnemonic}<{entries}>"


# By their names since LLVM 23, which have no hyphens.
DENORMAL_MODES = {
    mode.replace("-", ""): mode for mode in ("ieee", "dynamic", "preserve-sign", "positive-zero")
}
MEMORY_ACCESSES = ("none", "read", "write", "readwrite")


def _read_record(mnemonic: str, parser: AttributeParser) -> Attribute:
    def entry() -> tuple[str, str | Attribute]:
        key = parser.keyword()
        parser.expect("=")
        if parser.peek() in MEMORY_ACCESSES:
            return key, parser.take()
        return key, _read_record("", parser) if parser.peek() == "<" else parser.attribute()

    parser.deeper()
    entries = parser.list_in("<>", entry)
    parser.depth -= 1
    return Record(mnemonic, tuple(entries))


for _mnemonic in ("alias_scope", "alias_scope_domain", "loop_annotation", "loop_unroll", "memory_effects"):
    llvm.attribute_readers[_mnemonic] = partial(_read_record, _mnemonic)


class RecordOf(Whole[Record]):
    def __init__(self, mnemonic: str) -> None:
        super().__init__(f"a #llvm.{mnemonic}", Record)
        self.mnemonic = mnemonic

    def accepts(self, attribute: Attribute | None) -> bool:
        return isinstance(attribute, Record) and attribute.mnemonic == self.mnemonic


class Alignment(Int):
    """Zero stands for the type's own alignment."""

    def __init__(self, type: Type) -> None:
        super().__init__(type, {0, *(1 << power for power in range(33))})
        self.summary = f"an {type} that is a power of two"


class _QuotedEnum(Enum):
    def show(self, attribute: Attribute) -> str:
        return quote(self.unwrap(attribute))


ALIGNMENT = Alignment(i64)
FASTMATH = llvm.flags(
    "fastmath",
    {
        "none": 0,
        "nnan": 1,
        "ninf": 2,
        "nsz": 4,
        "arcp": 8,
        "contract": 16,
        "afn": 32,
        "reassoc": 64,
        "fast": 127,
    },
    separator=", ",
)
OVERFLOW = Flags("none nsw nuw", separator=", ", type=i32, brackets=True)
GEP_FLAGS = Flags(
    {"none": 0, "inbounds_flag": 1, "nusw": 2, "nuw": 4, "inbounds": 3, "inbounds|nuw": 7}, type=i32
)
INTEGER_PREDICATE = _QuotedEnum("eq ne slt sle sgt sge ult ule ugt uge")
FLOAT_PREDICATE = _QuotedEnum("_false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno _true")
ORDERING = Enum(
    {"not_atomic": 0, "unordered": 1, "monotonic": 2, "acquire": 4, "release": 5, "acq_rel": 6, "seq_cst": 7}
)
ATOMIC_OPERATION = Enum(
    "xchg add sub _and nand _or _xor max min umax umin fadd fsub fmax fmin "
    "uinc_wrap udec_wrap usub_cond usub_sat fmaximum fminimum"
)
LINKAGE = llvm.enum(
    "linkage",
    "external available_externally linkonce linkonce_odr weak weak_odr appending internal private "
    "extern_weak common",
    brackets=True,
)
VISIBILITY = Enum("default hidden protected")
UNNAMED_ADDRESS = Enum("named_addr local_unnamed_addr unnamed_addr")
CALLING_CONVENTION = llvm.enum(
    "cconv",
    "ccc fastcc coldcc amdgpu_kernelcc amdgpu_gfxcc amdgpu_cscc spir_funccc spir_kernelcc",
    brackets=True,
)
TAIL_CALL = llvm.enum("tailcallkind", "none tail musttail notail", brackets=True)


def accept_keyword(parser: AttributeParser, kind: Enum) -> str | None:
    return parser.take() if parser.peek() in kind.cases else None
