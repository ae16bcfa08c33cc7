"""Seeded random programs in LLVM IR that have one right answer, to look for miscompiles with.

They lean towards what back ends merge into one instruction: bytes, masks, clamps, signs, shared terms.
Nothing in them is undefined, and no result depends on the sign or payload of a NaN.
"""

import random
import re
import struct
from collections import Counter
from typing import NamedTuple

import ml_dtypes
import numpy as np

from lanewise.hardware.chips import CHIPS, Feature

INPUTS, OUTPUTS, SLOT = 6, 4, 16  # of each program and thread; a slot holds one value
FLOATS = {"half": np.float16, "bfloat": ml_dtypes.bfloat16, "float": np.float32, "double": np.float64}
_SUFFIXES = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}
_WIDTHS = [8] * 5 + [16] * 6 + [32] * 14 + [64] * 5 + [4, 7, 12, 23, 24, 31, 48, 96, 128]
_MASKS = [
    0xFF,
    0xFF00,
    0xFFFF,
    0xFF0000,
    0xFF000000,
    0xFFFF0000,
    0xFFFF00,
    0xFF00FF,
    0xFFFFFF,
    0x1FF,
    0x7F,
    0xF,
    0xF0,
]
_MASKS += [0x7FFFFF, 0x80000000, 0x7FFFFFFF, 0x8000, 0x7FFF, 0xFFFFFFFF, 0xFFFFFFFF00000000, 0xFF00FF00]
_ROUNDINGS = ["floor", "ceil", "trunc", "rint", "roundeven", "round"]
_RELATIONS = ["oeq", "one", "olt", "ole", "ogt", "oge", "ueq", "une", "ult", "uge", "uno"]
_NUMBERS = [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, -0.5, 4.0, -2.0, 3.0, 255.0, 0.25, 10.0, 256.0, float("inf")]


def whole_bytes(bits):
    return max(8, 1 << (bits - 1).bit_length())


class Type(NamedTuple):
    element: str
    length: int = 1

    def __str__(self):
        return self.element if self.length == 1 else f"<{self.length} x {self.element}>"

    @property
    def is_float(self):
        return self.element in FLOATS

    @property
    def bits(self):
        return 8 * np.dtype(FLOATS[self.element]).itemsize if self.is_float else int(self.element[1:])

    @property
    def suffix(self):
        return f"v{self.length}" * (self.length > 1) + _SUFFIXES.get(self.element, self.element)

    def of(self, element):
        """A name, or a width. LLVM refuses many vectors of odd widths, so only scalars have those."""
        if isinstance(element, int):
            element = f"i{element if 1 in (self.length, element) else whole_bytes(element)}"
        return Type(element, self.length)


class Value(NamedTuple):
    type: Type
    name: str

    def __str__(self):
        return f"{self.type} {self.name}"


I32 = Type("i32")


def constant(type, number):
    if type.is_float:
        code = np.array(number, FLOATS[type.element]).view(f"u{type.bits // 8}")
        wide = struct.unpack("Q", struct.pack("d", number))[0]
        text = {"half": f"0xH{code:04X}", "bfloat": f"0xR{code:04X}"}.get(type.element, f"0x{wide:016X}")
    else:
        text = str(number % (1 << type.bits))
    return Value(type, text if type.length == 1 else f"splat ({type.element} {text})")


def edge_inputs(rng, count):
    """`count` slots of bytes, in which each byte, half, word and pair of words is often at an edge."""
    data = rng.integers(0, 256, (count, SLOT), np.uint8)
    kinds = rng.integers(0, 12, count)
    for kind, dtype in enumerate(map(np.dtype, ["u1", "u2", "u4", "u4", "u8", *FLOATS.values()])):
        part = data[kinds == kind].view(dtype)
        if dtype.kind == "u":
            powers = [1 << bit for bit in (0, 1, 7, 8, 15, 16, 23, 24, 31, 32, 63)]
            near = [sign * power + step for power in powers for sign in (1, -1) for step in (-1, 0, 1)]
            edges = np.array([number % (1 << 8 * dtype.itemsize) for number in near + [0, -1, 3] * 4], dtype)
        else:
            facts = ml_dtypes.finfo(dtype)
            sizes = [*_NUMBERS, np.nan, facts.max, facts.tiny, facts.smallest_subnormal, 0.0, 1.5, 0.1, 127.5]
            edges = np.array([sign * float(size) for size in sizes for sign in (1, -1)]).astype(dtype)
            part[:] = rng.normal(0, 8, part.shape)
        data[kinds == kind] = np.where(
            rng.random(part.shape) < 0.7, rng.choice(edges, part.shape), part
        ).view("u1")
    return data


def without_dead_lines(lines):
    while True:
        uses = Counter(re.findall(r"%[\w.]+", "\n".join(lines)))
        kept = [line for line in lines if not line.startswith("%") or uses[line.split()[0]] > 1]
        if len(kept) == len(lines):
            return lines
        lines = kept


class Program:
    """Its `lines` read `%PREFIX.in` and `%PREFIX.shared`, and write `%PREFIX.out`; `outputs` are its types."""

    def __init__(self, seed, chip, wave):
        self.rng, self.seed, self.chip, self.wave = random.Random(seed), seed, CHIPS[chip], wave
        self.prefix, self.lines, self.values, self.outputs, self.depth = f"p{seed}", [], [], [], 0
        self.count, self.block, self.types = 0, "", {}
        self.needed = set()  # the values that keep another defined, which a reduction must leave
        rng = self.rng
        self.uniform_share = rng.choice([0, 0, 0.2, 0.5, 1])
        self.steps = [step for step in _STEPS if rng.random() < 0.4] or _STEPS
        length = rng.choice([1] * 7 + [2, 2, 4, 3])
        self.integers = [
            Type("i8", length).of(bits) for bits in rng.choices([*_WIDTHS, rng.randint(3, 63)], k=2)
        ]
        self.integers = [type for type in self.integers if type.bits * length <= 8 * SLOT] or [I32]
        floats = rng.choices(["half"] * 3 + ["float"] * 4 + ["bfloat", "double"], k=2)
        self.floats = [Type(name, 2 if name == "double" and length > 2 else length) for name in floats]
        self.start(self.label())
        for _ in range(rng.randint(3, 9)):
            self.step()
        used = set(re.findall(r"(?<!^)%[\w.]+(?![\w.]| =)", "\n".join(self.lines)))
        for value in [value for value in self.values if value.name not in used][-OUTPUTS:]:
            self.store(value)
        self.lines = without_dead_lines(self.lines)

    # Building blocks

    def label(self):
        self.count += 1
        return f"{self.prefix}.{self.count}"

    def start(self, label, jump=True):
        self.lines += [f"br label %{label}"] * jump + [f"{label}:"]
        self.block = label

    def emit(self, type, text):
        self.lines.append(f"%{(name := self.label())} = {text}")
        self.types[f"%{name}"] = type
        return Value(type, f"%{name}")

    def needs(self, value):
        self.needed.add(value.name)
        return value

    def op(self, opcode, a, b):
        b = b if isinstance(b, Value) else constant(a.type, b)
        return self.emit(a.type.of(1) if "cmp" in opcode else a.type, f"{opcode} {a}, {b.name}")

    def call(self, name, *arguments, type=None, suffix=None):
        type = type or arguments[0].type
        suffix = f".{type.suffix}" if suffix is None else suffix
        return self.emit(type, f"call {type} @llvm.{name}{suffix}({', '.join(map(str, arguments))})")

    def cast(self, opcode, value, type):
        return value if value.type == type else self.emit(type, f"{opcode} {value} to {type}")

    def select(self, condition, a, b):
        return self.emit(a.type, f"select {condition}, {a}, {b}")

    def place(self, array, slot, offset=0):
        return self.emit(
            None, f"getelementptr i8, ptr addrspace(1) %{self.prefix}.{array}, i32 {slot * SLOT + offset}"
        ).name

    def load(self, type):
        stored = type.of(whole_bytes(type.bits))
        at = self.place(
            "shared" if self.rng.random() < self.uniform_share else "in", self.rng.randrange(INPUTS)
        )
        if type.is_float:
            return self.emit(type, f"load {type}, ptr addrspace(1) {at}, align {SLOT}")
        return self.cast(
            "trunc", self.emit(stored, f"load {stored}, ptr addrspace(1) {at}, align {SLOT}"), type
        )

    def quiet(self, value):
        """One NaN for all, so that its bits may be looked at."""
        is_nan = self.needs(self.op("fcmp uno", value, value))
        return self.needs(self.select(is_nan, constant(value.type, float("nan")), value))

    def store(self, value):
        if len(self.outputs) < OUTPUTS:
            if not value.type.is_float:
                value = self.cast("zext", value, value.type.of(whole_bytes(value.type.bits)))
            if value.type.bits * value.type.length <= 8 * SLOT:
                self.lines.append(
                    f"store {value}, ptr addrspace(1) {self.place('out', len(self.outputs))}, align 16"
                )
                self.outputs.append(value.type)

    def resized(self, value, type):
        widens = self.rng.choice(["zext", "sext"])
        return self.cast("trunc" if type.bits < value.type.bits else widens, value, type)

    def converted(self, value, type):
        if value.type.bits == type.bits:
            value = self.cast("fpext", value, type.of("float")) if value.type != type else value
        return self.cast("fptrunc" if type.bits < value.type.bits else "fpext", value, type)

    def get(self, type):
        """Most often one of the latest values, so that they form chains and share terms."""
        fitting = [v for v in self.values if (v.type.is_float, v.type.length) == (type.is_float, type.length)]
        if not fitting or self.rng.random() < 0.3:
            narrow = type if type.is_float else type.of(self.rng.choice([type.bits] * 3 + [8, 8, 16]))
            value = self.load(narrow)
            self.values.insert(0, value)
        else:
            value = fitting[-1 - min(int(self.rng.expovariate(0.7)), len(fitting) - 1)]
        return self.converted(value, type) if type.is_float else self.resized(value, type)

    def integer(self):
        return self.get(self.rng.choice(self.integers))

    def real(self):
        return self.get(self.rng.choice(self.floats))

    def number(self, type):
        rng = self.rng
        if type.length > 1 and rng.random() < 0.4:
            return Value(
                type, f"<{', '.join(str(self.number(Type(type.element))) for _ in range(type.length))}>"
            )
        if type.is_float:
            return constant(type, rng.choice(_NUMBERS))
        small, power = (
            rng.choice([0, 1, -1, 2, 3, 5, 7, 64, 65, -16, -17, 1001]),
            1 << rng.randrange(type.bits),
        )
        return constant(
            type, rng.choice([small, small, rng.choice(_MASKS), power, power - 1, rng.getrandbits(64)])
        )

    def other(self, value):
        return self.number(value.type) if self.rng.random() < 0.3 else self.get(value.type)

    def amount(self, type):
        if self.rng.random() < 0.25:
            return self.needs(self.op("and", self.get(type), (1 << type.bits.bit_length() - 1) - 1))
        rng, bits = self.rng, type.bits
        return constant(type, rng.choice([rng.randrange(0, bits, 8)] * 3 + [rng.randrange(bits), bits - 1]))

    def condition(self, type):
        if self.rng.random() < 0.3:
            a = self.get(type.of(self.rng.choice(["half", "float"])))
            return self.op(f"fcmp {self.rng.choice(_RELATIONS)}", a, self.other(a))
        a = self.get(type.of(self.rng.choice([type.bits, 32, 8, 16])))
        return self.op(
            f"icmp {self.rng.choice(['eq', 'ne', 'ult', 'ule', 'ugt', 'slt', 'sle', 'sgt', 'sge'])}",
            a,
            self.other(a),
        )

    def step(self):
        if value := self.rng.choice(self.steps)(self):
            self.values.append(value)

    # Integers

    def arithmetic(self):
        a = self.integer()
        return self.op(self.rng.choice(["add", "sub", "mul"]), *self.rng.sample([a, self.other(a)], 2))

    def logic(self):
        terms = [a := self.integer(), self.other(a), self.other(a)]
        for _ in range(self.rng.randint(1, 4)):
            terms.append(
                self.op(self.rng.choice(["and", "or", "xor"]), terms[-1], self.rng.choice([*terms, -1]))
            )
        return terms[-1]

    def shift(self):
        a = self.integer()
        if self.rng.random() < 0.2 and a.type.bits != 96:  # which LLVM refuses
            return self.call(self.rng.choice(["fshl", "fshr"]), a, self.other(a), self.amount(a.type))
        return self.op(self.rng.choice(["shl", "lshr", "ashr"]), a, self.amount(a.type))

    def field(self, type):
        a = self.op(self.rng.choice(["lshr", "ashr"]), self.get(type), self.amount(type))
        if self.rng.random() < 0.5:
            return self.op("and", a, self.rng.choice(_MASKS[:1] * 8 + _MASKS))
        return self.resized(self.resized(a, type.of(self.rng.choice([8, 8, 16, 24, 4]))), type)

    def bytes(self):
        type = self.rng.choice([self.integers[0].of(32), *self.integers])
        width, total = self.rng.choice([8, 8, 16]), constant(type, 0)
        for position in range(0, min(type.bits, 64), width):
            part = self.clamp(type) if self.rng.random() < 0.2 else self.field(type)
            part = self.op("and", part, (1 << width) - 1) if self.rng.random() < 0.9 else part
            total = self.op(
                self.rng.choice(["or"] * 6 + ["add", "xor"]), self.op("shl", part, position), total
            )
        return total

    def products(self):
        type = self.rng.choice(self.integers)
        total = self.other(constant(type, 0))
        for _ in range(self.rng.randint(1, 4)):
            product = self.op("mul", self.field(type), self.field(type))
            total = self.op(self.rng.choice(["add"] * 5 + ["sub", "or"]), product, total)
        return total

    def clamp(self, type=None):
        type = type or self.rng.choice(self.integers)
        low, high = self.rng.choice([(0, 255), (-128, 127), (0, 65535), (-32768, 32767), (-3, 9), (9, 3)])
        a, sign = self.op("ashr", self.get(type), self.amount(type)), self.rng.choice("sssu")
        for name, bound in self.rng.sample([("max", low), ("min", high)], 2):
            a = self.call(
                sign + name, a, constant(type, bound) if self.rng.random() < 0.8 else self.get(type)
            )
        return a

    def division(self):
        type, opcode = self.rng.choice(self.integers), self.rng.choice(["udiv", "urem", "sdiv", "srem"])
        if type.bits > 64 or type.length > 2:
            return None
        a, b = (self.rng.choice([self.field, self.get])(type) for _ in range(2))
        if self.rng.random() < 0.3:
            return self.op(opcode, a, self.rng.choice([2, 3, 4, 5, 6, 7]))
        b = self.op("or", b, 1) if self.rng.random() < 0.5 else self.call("umax", b, constant(type, 1))
        if opcode[0] == "s":
            a = self.needs(self.call("smax", a, constant(type, 1 - (1 << type.bits - 1))))
        return self.op(opcode, a, self.needs(b))

    def bit_function(self):
        a, rng = self.integer(), self.rng
        names = ["ctpop", "bitreverse", "abs", "ctlz", "cttz", *["bswap"] * (a.type.bits % 16 == 0)]
        name = rng.choice(names)
        return self.call(name, a, *["i1 false"] * (name in ("abs", "ctlz", "cttz")))

    def bounded(self):
        a, names = self.integer(), "smin smax umin umax uadd.sat usub.sat sadd.sat ssub.sat"
        return self.call(self.rng.choice(names.split()), a, self.other(a))

    def carry(self):
        a, opcode = self.integer(), self.rng.choice(["add", "sub"])
        first = self.op(opcode, a, self.other(a))
        second = self.op(opcode, first, self.resized(self.condition(a.type), a.type))
        self.values.append(second)
        return self.resized(self.op("icmp ult", *self.rng.sample([first, second, a], 2)), a.type)

    def high_product(self):
        a, extend = self.integer(), self.rng.choice(["zext", "sext"])
        if a.type.bits * a.type.length > 64:
            return None
        wide = [self.cast(extend, each, a.type.of(2 * a.type.bits)) for each in (a, self.other(a))]
        total = self.op("add", self.op("mul", *wide), self.other(wide[0]))
        return self.cast(
            "trunc", self.op("lshr", total, self.rng.choice([a.type.bits, a.type.bits // 2])), a.type
        )

    def overflow(self):
        a, rng = self.integer(), self.rng
        if a.type.bits > 64:
            return None
        if rng.random() < 0.2:
            type = a.type.of(rng.choice([8, 32]))
            suffix = f".{type.suffix}.{a.type.suffix}"
            return self.call(rng.choice(["scmp", "ucmp"]), a, self.other(a), type=type, suffix=suffix)
        name, pair = rng.choice("su") + rng.choice(["add", "sub", "mul"]), f"{{{a.type}, {a.type.of(1)}}}"
        both = self.emit(
            None, f"call {pair} @llvm.{name}.with.overflow.{a.type.suffix}({a}, {self.other(a)})"
        )
        number, flag = (
            self.emit(type, f"extractvalue {pair} {both.name}, {n}")
            for n, type in enumerate((a.type, a.type.of(1)))
        )
        self.values.append(number)
        return self.select(flag, self.other(a), number) if rng.random() < 0.5 else self.resized(flag, a.type)

    def distance(self):
        a, rng = self.integer(), self.rng
        b, sign, kind = self.other(a), rng.choice("su"), rng.randrange(4)
        if kind == 0:
            result = self.op("sub", self.call(f"{sign}max", a, b), self.call(f"{sign}min", a, b))
        elif kind == 1:
            result = self.select(self.op(f"icmp {sign}gt", a, b), self.op("sub", a, b), self.op("sub", b, a))
        else:
            extend, wide = (
                rng.choice(["zext", "sext"]),
                a.type.of(a.type.bits * (2 if a.type.bits <= 32 else 1)),
            )
            x, y = (self.cast(extend, each, wide) for each in (a, b))
            if kind == 2:
                result = self.call("abs", self.op("sub", x, y), "i1 false")
            else:
                total = self.op("add", self.op("add", x, y), rng.randrange(2))
                result = self.op(rng.choice(["lshr", "ashr"]), total, 1)
            result = self.resized(result, a.type)
        return self.op("add", result, self.other(a)) if rng.random() < 0.6 else result

    def conditions(self):
        a, rng = self.integer(), self.rng
        flags = self.condition(a.type)
        for _ in range(rng.randint(1, 3)):
            flags = self.op(rng.choice(["and", "or", "xor"]), flags, self.condition(a.type))
        if a.type.length > 1 and rng.random() < 0.4:
            return self.resized(self.cast("bitcast", flags, Type(f"i{a.type.length}")), I32)
        return self.op(rng.choice(["add", "sub", "and", "or", "xor", "mul"]), a, self.resized(flags, a.type))

    def one_bit(self):
        """Several tests of the same bit, in either sense, and several uses of each."""
        rng, a = self.rng, self.get(Type(f"i{self.rng.choice([8, 16, 32, 32, 32, 64])}"))
        mask = 1 << rng.choice([0, 0, rng.randrange(a.type.bits)])
        bit, result, flags = self.needs(self.op("and", a, mask)), self.get(I32), []
        for _ in range(rng.randint(2, 4)):
            kind = rng.randrange(5 if flags else 3)
            if kind == 0:
                flags.append(self.cast("trunc", a, Type("i1")))
            elif kind < 3:
                flags.append(self.op(f"icmp {rng.choice(['eq', 'ne'])}", bit, rng.choice([0, mask])))
            flag = self.op("xor", flags[-1], 1) if kind == 3 else flags[-1]
            if rng.random() < 0.4:
                flag = self.op(rng.choice(["and", "or", "xor"]), flag, self.condition(I32))
            result = self.select(flag, result, self.other(result))
        return result

    def choice(self):
        a = self.rng.choice([self.integer, self.real])()
        b = self.other(a)
        relations = (
            "fcmp " + self.rng.choice(["one", "olt", "ugt", "oeq", "une", "oge"])
            if a.type.is_float
            else "icmp ne"
        )
        condition = self.op(relations, a, b) if self.rng.random() < 0.4 else self.condition(a.type)
        return self.select(condition, *self.rng.sample([a, b, self.other(a)], 2))

    def thread(self):
        thread = Value(I32, "%thread")
        if self.rng.random() < 0.5:
            return self.op(self.rng.choice(["and", "lshr", "or", "add"]), thread, self.amount(I32))
        return self.op("and", thread, self.op("shl", self.get(I32), self.rng.choice([5, 6])))

    # Vectors

    def regroup(self):
        """The bytes of a value as a vector, with its elements moved, and back."""
        a, rng = self.integer(), self.rng
        size, bits = a.type.bits * a.type.length, rng.choice([8, 16, 32])
        if size % bits or size == bits or a.type.bits % 8:
            return None
        type = Type(f"i{bits}", size // bits)
        x, y = (self.cast("bitcast", each, type) for each in (a, self.get(a.type)))
        index = constant(I32, rng.randrange(type.length))
        index = self.needs(self.op("urem", self.get(I32), type.length)) if rng.random() < 0.3 else index
        if rng.random() < 0.3:
            return self.emit(Type(type.element), f"extractelement {x}, {index}")
        if rng.random() < 0.3:
            x = self.emit(type, f"insertelement {x}, {self.get(Type(type.element))}, {index}")
        else:
            picks = ", ".join(f"i32 {rng.randrange(2 * type.length)}" for _ in range(type.length))
            x = self.emit(type, f"shufflevector {x}, {y}, {type.of(32)} <{picks}>")
        if rng.random() < 0.5:
            x = self.op(rng.choice(["add", "sub", "mul", "and"]), x, self.rng.choice([y, self.number(type)]))
        return self.cast("bitcast", x, a.type)

    def reduction(self):
        rng, a = self.rng, self.rng.choice([self.integer, self.real])()
        if a.type.length == 1 and not a.type.is_float and a.type.bits in (32, 64):
            bits = rng.choice([8, 16])
            a = self.cast("bitcast", a, Type(f"i{bits}", a.type.bits // bits))
            a = self.resized(a, a.type.of(32)) if rng.random() < 0.5 else a
        if a.type.length == 1:
            return None
        type, suffix = Type(a.type.element), f".{a.type.suffix}"
        names = (
            "fadd fmul fmaximum fminimum" if type.is_float else "add add mul and or xor smin smax umin umax"
        )
        name = rng.choice(names.split())
        first = [self.other(constant(type, 0))] if name in ("fadd", "fmul") else []
        return self.call(f"vector.reduce.{name}", *first, a, type=type, suffix=suffix)

    def swap(self):
        a = self.real()
        if a.type.length == 1:
            return None
        picks = ", ".join(f"i32 {self.rng.randrange(2 * a.type.length)}" for _ in range(a.type.length))
        return self.emit(
            a.type, f"shufflevector {self.signed(a)}, {self.other(a)}, {a.type.of(32)} <{picks}>"
        )

    # Floats

    def signed(self, a):
        a = self.call("fabs", a) if self.rng.random() < 0.15 else a
        return self.emit(a.type, f"fneg {a}") if self.rng.random() < 0.2 else a

    def float_arithmetic(self):
        a, rng = self.signed(self.real()), self.rng
        b = self.signed(self.other(a))
        if rng.random() < 0.25 and a.type.element != "bfloat":
            return self.signed(self.call("fma", a, b, self.signed(self.other(a))))
        return self.signed(
            self.op(rng.choice(["fadd", "fsub", "fmul"] * 4 + ["fdiv"]), *rng.sample([a, b], 2))
        )

    def widened(self):
        """Arithmetic in a wide type between narrow ones, which the optimiser tries to do in a narrow one."""
        rng, wide = self.rng, Type(self.rng.choice(["float", "double"]), self.floats[0].length)
        narrow = [wide.of(name) for name in rng.choices(["half", "half", "bfloat", "bfloat", "float"], k=2)]

        def operand():
            if rng.random() < 0.2:
                return self.cast(
                    rng.choice(["sitofp", "uitofp"]), self.get(wide.of(rng.choice([8, 16]))), wide
                )
            return self.number(wide) if rng.random() < 0.2 else self.converted(self.get(narrow[0]), wide)

        name = rng.choice(["fadd", "fsub", "fmul", "fdiv", "fma", "minimum", "sqrt", "floor", "select"])
        a = self.signed(operand())
        if name == "select":
            a = self.select(self.op("fcmp olt", a, operand()), a, operand())
        elif name in ("fma", "minimum", "sqrt", "floor"):
            a = self.call(name, a, *(operand() for _ in range({"fma": 2, "minimum": 1}.get(name, 0))))
        else:
            a = self.op(name, *rng.sample([a, operand()], 2))
        return self.converted(self.signed(a), narrow[1])

    def float_function(self):
        name = self.rng.choice([*_ROUNDINGS, "sqrt", "minimum", "maximum", "clamp", "copysign", "ldexp"])
        a = self.signed(self.real())
        if name == "clamp":
            return self.call("minimum", self.call("maximum", a, constant(a.type, 0.0)), self.number(a.type))
        if name == "ldexp":
            powers = self.resized(self.get(a.type.of(self.rng.choice([4, 8, 32]))), a.type.of(32))
            return self.call(name, a, powers, suffix=f".{a.type.suffix}.{powers.type.suffix}")
        if name == "copysign":
            return self.call(name, a, self.quiet(self.get(a.type)))
        return self.signed(self.call(name, a, *[self.other(a)] * name.endswith("imum")))

    def extreme(self):
        """Of two zeros either may be picked, and a signalling NaN may win or lose, so neither comes in."""
        a = self.real()
        a, b = (
            self.needs(self.op("fadd", self.quiet(each), 0.0))
            for each in (a, self.rng.choice([a, self.other(a)]))
        )
        if self.rng.random() < 0.3 and a.type in (Type("float"), Type("half")):
            a = self.call("amdgcn.fmed3", a, b, constant(a.type, self.rng.choice([1.0, 2.0, -0.5])))
        else:
            a = self.call(
                self.rng.choice(["minnum", "maxnum"]), a, self.rng.choice([b, self.call("fabs", b)])
            )
        if self.rng.random() < 0.5:
            low, high = (
                constant(a.type, each)
                for each in self.rng.choice([(0.0, 1.0), (0.0, 1.0), (-4.0, 0.0), (0.5, 3.0)])
            )
            a = self.call("minnum", self.call("maxnum", a, low), high)
        return self.signed(a)

    def classify(self):
        a, rng = self.real(), self.rng
        facts, tests = ml_dtypes.finfo(FLOATS[a.type.element]), []
        for _ in range(2):
            if rng.random() < 0.4:
                classes = f"i32 {rng.randrange(256) << 2 | rng.choice([0, 3])}"
                tests.append(
                    self.call(
                        "is.fpclass", self.signed(a), classes, type=a.type.of(1), suffix=f".{a.type.suffix}"
                    )
                )
            else:
                edge = rng.choice([0.0, np.inf, -np.inf, float(facts.tiny), float(facts.max)])
                tests.append(self.op(f"fcmp {rng.choice(_RELATIONS)}", self.signed(a), edge))
        flag = self.op(rng.choice(["and", "or", "xor"]), *tests) if rng.random() < 0.6 else tests[0]
        return self.select(flag, self.signed(a), self.other(a))

    def truncate(self):
        """The plain conversion, of a value that is first brought into range."""
        a, rng = self.signed(self.real()), self.rng
        sign, bits = rng.choice("su"), rng.choice([8, 16, 32, 64])
        a = self.call(rng.choice(_ROUNDINGS), a) if rng.random() < 0.4 else a
        high = min(
            2.0 ** (bits - 1) * (0.75 if sign == "s" else 1.5), 49152.0 if a.type.bits == 16 else np.inf
        )
        for relation, bound in ("oge", -high if sign == "s" else 0.0), ("ole", high):
            is_within = self.needs(self.op(f"fcmp {relation}", a, bound))
            a = self.needs(self.select(is_within, a, constant(a.type, bound)))
        return self.cast(f"fpto{sign}i", a, a.type.of(bits))

    def to_float(self):
        a, rng = self.integer(), self.rng
        a = self.field(a.type) if rng.random() < 0.4 else a
        type = a.type.of(rng.choice(self.floats).element)
        if a.type.bits > 64 or type.bits * type.length > 128:
            return None
        if a.type.bits == type.bits and rng.random() < 0.4:
            return self.cast("bitcast", a, type)
        return self.cast(rng.choice(["sitofp", "uitofp"]), a, type)

    def to_integer(self):
        a, rng = self.signed(self.real()), self.rng
        type = a.type.of(rng.choice([8, 16, 32, 32, 64]))
        if rng.random() < 0.4:
            return self.cast("bitcast", self.quiet(a), a.type.of(a.type.bits))
        return self.call(
            f"fpto{rng.choice('su')}i.sat", a, type=type, suffix=f".{type.suffix}.{a.type.suffix}"
        )

    def intrinsic(self):
        """The chip's own instructions, which LLVM folds and merges too."""
        a, b, rng = self.get(I32), self.other(constant(I32, 0)), self.rng
        x, y = (self.quiet(self.signed(self.get(Type("float")))) for _ in range(2))
        choices = [
            ("perm", I32, a, b, constant(I32, int.from_bytes(bytes(rng.choices(range(14), k=4))))),
            ("alignbyte", I32, a, b, constant(I32, rng.randrange(4))),
            (f"{rng.choice('su')}bfe.i32", I32, a, f"i32 {rng.randrange(16)}", f"i32 {rng.randrange(1, 17)}"),
            (f"mul.{rng.choice('iu')}24.i32", I32, a, b),
            ("udot4", I32, a, b, self.other(a), f"i1 {rng.choice(['true', 'false'])}"),
            ("cvt.pkrtz", Type("half", 2), x, y),
            (f"cvt.pk.{rng.choice('iu')}16", Type("i16", 2), a, b),
        ]
        if Feature.FP8 in self.chip.has:
            small, word = rng.choice(["fp8", "bf8"]), f"i1 {rng.choice(['true', 'false'])}"
            choices += [
                (f"cvt.f32.{small}", Type("float"), a, f"i32 {rng.randrange(4)}"),
                (f"cvt.pk.f32.{small}", Type("float", 2), a, word),
                (f"cvt.pk.{small}.f32", I32, x, y, b, word),
            ] * 2
        name, type, *arguments = rng.choice(choices)
        return self.call(f"amdgcn.{name}", *arguments, type=type, suffix="")

    # Memory

    def pieces(self):
        """Neighbouring loads of any alignment, which the back end merges or splits."""
        rng, values = self.rng, []
        array = "shared" if rng.random() < self.uniform_share else "in"
        offset = rng.randrange(SLOT)
        for _ in range(rng.randint(1, 4)):
            type = rng.choice([Type("i8"), Type("i16"), I32, Type("i8", 3), Type("i16", 3), Type("i8", 2)])
            at = self.place(array, 0, offset)
            value = self.emit(type, f"load {type}, ptr addrspace(1) {at}, align {offset & -offset or SLOT}")
            values.append(self.cast("bitcast", value, Type(f"i{type.bits * type.length}")))
            offset += type.bits * type.length // 8 + rng.choice([0, 0, 0, 1])
        type = Type(f"i{rng.choice([32, 64])}")
        total = constant(type, 0)
        for value in values:
            total = self.op(rng.choice(["or", "add"]), self.op("shl", total, 8), self.resized(value, type))
        return total

    def table(self):
        """A private array that is indexed by data, and used as several types. LLVM moves it to registers or LDS."""
        rng, size = self.rng, self.rng.choice([8, 16, 32])
        names = ["i8", "i16", "i32", "i64", "i32", "half", "float"]
        kind = Type(rng.choice(names))
        whole = f"[{size * 8 // kind.bits} x {kind}]"
        array = self.emit(None, f"alloca {whole}, align 16, addrspace(5)").name
        self.lines.append(cleared := f"store {whole} zeroinitializer, ptr addrspace(5) {array}")
        self.needed.add(cleared)

        def element(index=None):
            type = kind if index or rng.random() < 0.6 else Type(rng.choice(names[:5]), rng.choice([1, 1, 2]))
            count = max(size * 8 // (type.bits * type.length), 1)
            type = type if type.bits * type.length <= size * 8 else kind
            if index is None and rng.random() < 0.7:
                index = self.needs(self.op("and", self.get(I32), count - 1))
            index = index or constant(I32, rng.randrange(count))
            at = self.emit(None, f"getelementptr {type}, ptr addrspace(5) {array}, {index}").name
            return type, f"ptr addrspace(5) {at}, align {type.bits // 8}"

        for index in [*(constant(I32, n) for n in range(size * 8 // kind.bits)), *[None] * rng.randrange(3)]:
            type, at = element(index)
            value = self.other(constant(type, 0))
            self.lines.append(f"store {self.quiet(value) if type.is_float else value}, {at}")
        type, at = element()
        return self.emit(type, f"load {type}, {at}")

    # Other lanes, which only whole waves may ask

    def other_lanes(self):
        if self.depth:
            return None
        a, rng, has = self.get(I32), self.rng, self.chip.has
        kind = rng.choice(["dpp"] * 6 + ["swizzle", "permute", "first", "lane", "ballot", "sum"])
        if kind == "dpp":
            controls = [
                rng.randrange(256),
                0x101 + rng.randrange(15),
                0x111 + rng.randrange(15),
                0x140,
                0x141,
            ]
            controls += [0x121 + rng.randrange(15), *[0x130, 0x138, 0x142, 0x143] * (Feature.DPP_WAVE in has)]
            masks = [f"i32 {rng.choice([15, 15, 15, rng.randrange(16)])}" for _ in range(2)]
            old = rng.choice([constant(I32, rng.choice([0, 0, -1, 1, 2**31 - 1, 2**31])), a, self.get(I32)])
            bound = f"i1 {rng.choice(['true', 'false'])}"
            return self.call("amdgcn.update.dpp", old, a, f"i32 {rng.choice(controls)}", *masks, bound)
        if kind == "swizzle":
            return self.call("amdgcn.ds.swizzle", a, f"i32 {rng.randrange(1 << 15)}", suffix="")
        if kind == "permute":
            return self.call(
                "amdgcn.ds.bpermute", self.needs(self.op("and", self.get(I32), 124)), a, suffix=""
            )
        if kind == "ballot":
            return self.call("amdgcn.ballot", self.condition(I32), type=Type(f"i{self.wave}"))
        if kind == "sum":
            name = rng.choice(["add", "min", "max", "umin", "umax", "and", "or", "xor"])
            return self.call(f"amdgcn.wave.reduce.{name}", self.other(a), "i32 0")
        if kind == "lane":
            return self.call("amdgcn.readlane", a, f"i32 {rng.randrange(self.wave)}")
        return self.call("amdgcn.readfirstlane", a)

    # Control flow

    def region(self, type):
        outer, self.depth = list(self.values), self.depth + 1
        for _ in range(self.rng.randint(1, 2)):
            self.step()
        result = self.get(type)
        if self.rng.random() < 0.5:
            self.store(result)
        self.values, self.depth = outer, self.depth - 1
        return result

    def joined(self, arms, after, make_value):
        incoming = []
        for arm in arms:
            self.start(arm, jump=False)
            value = make_value()
            incoming.append(f"[{value.name}, %{self.block}]")
            self.lines.append(f"br label %{after}")
        self.start(after, jump=False)
        return self.emit(value.type, f"phi {value.type} {', '.join(incoming)}")

    def branch(self):
        if self.depth > 1:
            return None
        type = self.rng.choice([*self.integers, *self.floats, Type("i1")])
        condition, (*arms, after) = self.condition(I32), [self.label() for _ in range(3)]
        self.lines.append(f"br {condition}, label %{arms[0]}, label %{arms[1]}")
        return self.joined(arms, after, lambda: self.region(type))

    def switch(self):
        if self.depth:
            return None
        rng, type = self.rng, self.rng.choice([*self.integers, *self.floats])
        key = self.op("and", self.get(Type(f"i{rng.choice([8, 32, 64])}")), rng.choice([3, 7, 0x83]))
        *arms, after = [self.label() for _ in range(rng.randint(3, 5))]
        cases = " ".join(f"{key.type} {n}, label %{rng.choice(arms)}" for n in rng.sample(range(8), 5))
        self.lines.append(f"switch {key}, label %{arms[0]} [{cases}]")
        return self.joined(
            arms, after, lambda: self.number(type) if rng.random() < 0.6 else self.region(type)
        )

    def maze(self):
        """Blocks that jump anywhere, backwards only a few times, and mostly just move values between variables."""
        if self.depth:
            return None
        rng, blocks = self.rng, [self.label() for _ in range(self.rng.randint(4, 9))]
        type = rng.choice([I32, Type("i64"), Type("i16"), Type("i32", 2), Type("i32", 4), Type("i8", 4)])
        sources, keys = [self.get(type) for _ in range(3)], [self.get(I32) for _ in range(2)]
        narrow, turns_back = self.get(type.of(8)), rng.choice([0, 0.15, 0.3, 0.5])

        def put(place, value):
            self.lines.append(line := f"store {value}, ptr addrspace(5) {place.name}")
            self.needed.add(line)

        def take(place):
            return self.needs(self.emit(place.type, f"load {place.type}, ptr addrspace(5) {place.name}"))

        def variable(first):
            place = Value(first.type, self.emit(None, f"alloca {first.type}, addrspace(5)").name)
            put(place, first)
            return place

        def moved():
            a, kind = rng.choice([rng.choice(sources), take(rng.choice(variables))]), rng.randrange(5)
            if kind == 0 and type.length > 1:
                order = ", ".join(f"i32 {rng.randrange(2 * type.length)}" for _ in range(type.length))
                return self.emit(type, f"shufflevector {a}, {sources[0]}, <{type.length} x i32> <{order}>")
            if kind < 2:
                return self.cast("zext", narrow, type)
            return [a, self.op("add", a, self.number(type)), self.load(type)][kind - 2]

        fuel, variables = variable(constant(I32, 3)), [variable(each) for each in sources[:2]]
        flag, sink = variable(self.condition(I32)), self.place("out", len(self.outputs))
        stores = len(self.outputs) < OUTPUTS - 1 and rng.random() < 0.5
        self.outputs += [type] * stores
        self.lines.append(f"br label %{blocks[0]}")
        for number, block in enumerate(blocks[:-1], 1):
            self.start(block, jump=False)
            for _ in range(rng.randrange(3)):
                put(rng.choice(variables), moved())
            if stores and rng.random() < 0.3:
                self.lines.append(f"store {take(rng.choice(variables))}, ptr addrspace(1) {sink}, align 16")
            word = self.op("add", rng.choice(keys), take(fuel)) if rng.random() < 0.3 else rng.choice(keys)
            key = self.needs(self.op("and", self.op("lshr", word, rng.choice([0, rng.randrange(30)])), 3))
            if rng.random() < 0.3:
                put(flag, self.op(rng.choice(["and", "or", "xor"]), take(flag), self.op("icmp ne", key, 0)))
            first, second, third = (f"label %{each}" for each in rng.choices(blocks[number:][:4], k=3))
            if rng.random() < turns_back:
                put(fuel, left := self.needs(self.op("sub", take(fuel), 1)))
                again = self.needs(self.op("icmp sgt", left, key))
                self.lines.append(f"br {again}, label %{rng.choice(blocks[:number])}, {first}")
            else:
                test = take(flag) if rng.random() < 0.3 else self.op("icmp ult", key, rng.randint(1, 3))
                both = f"br {test}, label %{blocks[number]}, {second}"
                cases = f"switch {key}, {first} [i32 1, {second} i32 {rng.choice([0, 2])}, {third}]"
                self.lines.append(rng.choice([f"br {first}", f"br {first}", both, both, cases]))
        self.start(blocks[-1], jump=False)
        self.values += [take(fuel), take(variables[0])]
        return self.select(take(flag), take(variables[1]), sources[2])

    def loop(self):
        """Lanes leave after different numbers of rounds, at its end or in its middle."""
        if self.depth:
            return None
        first, rounds = (
            self.rng.choice([self.integer, self.real])(),
            self.needs(self.op("and", self.get(I32), 7)),
        )
        entry, (head, latch, after, carried, counter, result, following) = (
            self.block,
            [self.label() for _ in range(7)],
        )
        self.start(head)
        self.lines += [
            f"%{carried} = phi {first.type} [{first.name}, %{entry}], [%{result}, %{latch}]",
            f"%{counter} = phi i32 [0, %{entry}], [%{following}, %{latch}]",
        ]
        self.values += [Value(I32, f"%{counter}"), Value(first.type, f"%{carried}")]
        value = self.region(first.type)
        self.lines.append(f"%{result} = bitcast {value} to {value.type}")
        stops, middle = self.condition(I32).name if self.rng.random() < 0.5 else "false", self.block
        self.lines.append(f"br i1 {stops}, label %{after}, label %{latch}")
        self.start(latch, jump=False)
        self.lines.append(f"%{following} = add i32 %{counter}, 1")
        goes_on = self.needs(self.op("icmp ult", Value(I32, f"%{counter}"), rounds))
        self.lines.append(f"br {goes_on}, label %{head}, label %{after}")
        self.start(after, jump=False)
        return self.emit(first.type, f"phi {first.type} [%{carried}, %{middle}], [%{result}, %{latch}]")


_STEPS = [
    Program.arithmetic,
    Program.arithmetic,
    Program.logic,
    Program.shift,
    Program.shift,
    Program.bytes,
    Program.products,
    Program.clamp,
    Program.division,
    Program.bit_function,
    Program.bounded,
    Program.carry,
    Program.high_product,
    Program.overflow,
    Program.distance,
    Program.conditions,
    Program.one_bit,
    Program.reduction,
    Program.classify,
    Program.truncate,
    Program.pieces,
    Program.table,
    Program.switch,
    Program.maze,
    Program.choice,
    Program.thread,
    Program.regroup,
    Program.swap,
    Program.float_arithmetic,
    Program.float_arithmetic,
    Program.widened,
    Program.float_function,
    Program.extreme,
    Program.intrinsic,
    Program.to_float,
    Program.to_integer,
    Program.other_lanes,
    Program.branch,
    Program.loop,
]


def kernel_of(programs, block):
    """Its arrays are [thread, program, slot], and for what a workgroup shares [workgroup, program, slot]."""
    lines = [
        "%thread = call i32 @llvm.amdgcn.workitem.id.x()",
        "%id = call i32 @llvm.amdgcn.workgroup.id.x()",
        "%group = zext i32 %id to i64",
        "%within = zext i32 %thread to i64",
        f"%first = mul nuw i64 %group, {block}",
        "%global = add nuw i64 %first, %within",
    ]
    for position, program in enumerate(programs):
        for array, index, slots in (
            ("in", "global", INPUTS),
            ("shared", "group", INPUTS),
            ("out", "global", OUTPUTS),
        ):
            rows = f"[{len(programs)} x [{slots * SLOT} x i8]], ptr addrspace(1) %{array}, i64 %{index}"
            lines.append(f"%{program.prefix}.{array} = getelementptr inbounds {rows}, i32 {position}")
        lines += program.lines
    lines.sort(key=lambda line: " = alloca " not in line)
    parameters = ", ".join(f"ptr addrspace(1) noalias %{array}" for array in ("in", "shared", "out"))
    return "\n".join(
        [
            f'define amdgpu_kernel void @k({parameters}) "amdgpu-flat-work-group-size"="{block},{block}"'
            " !reqd_work_group_size !0 {",
            *(line if line.endswith(":") else f"  {line}" for line in lines),
            f"  ret void\n}}\n!0 = !{{i32 {block}, i32 1, i32 1}}\n",
        ]
    )
