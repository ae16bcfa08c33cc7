"""Small random changes to MLIR or LLVM IR, many of which leave it readable."""

import collections
import random
import re
from functools import cache, cached_property

import lanewise as lw
from lanewise.ir import attributes
from lanewise.ir.core import Block, Region, Value
from lanewise.ir.dialect import NAMES, find_dialect, op_class
from lanewise.ir.kinds import EnumAttr, IntArray
from lanewise.ir.printer import print_op
from lanewise.ir.types import i32

TOKEN = re.compile(r'\s+|"[^"\n]*"|[%@!#^]?[\w.$]+|.', re.S)
SMALL = [0, 1, 2, 3, 4, 5, 7, 8, 16, 31, 32, 64, 255]
EXTREME = [-1, -2, 2**16, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, -(2**63), 2**64]
NUMBERS = [*map(str, SMALL + EXTREME), "0x", "0.5"]
NOISE = [*'()[]{}<>,:=*"\\%@!#^;-?x', "...", "\0", "\n", "é", "٣", "9" * 5000]

INTEGERS = [*(f"i{bits}" for bits in (1, 2, 4, 7, 8, 16, 24, 32, 48, 64, 128)), "index", "si32", "ui8"]
FLOATS = ["f16", "bf16", "f32", "f64", "f80", "f128", "tf32"]
FLOATS += ["f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E8M0FNU", "f6E2M3FN", "f4E2M1FN"]
SPACES = [f"#gpu.address_space<{name}>" for name in ("global", "workgroup", "private")]
SPACES += ["#amdgpu.address_space<fat_raw_buffer>", "1", "3", "4", "5", "7", "99", '"far"']
ODD_TYPES = """vector<f32>; vector<1xi1>; vector<2x2xf16>; vector<4xindex>; vector<[4]xf32>; memref<f32>; none;
    memref<*xf32>; memref<0xi8>; memref<?xvector<3xf32>>; memref<2xmemref<2xf32>>; tensor<2xf32>; tensor<*xi8>;
    complex<f32>; tuple<>; (i1) -> (); !llvm.ptr; !llvm.ptr<3>; !llvm.struct<(i8, f32)>; !llvm.array<2 x i32>;
    memref<4xf32, affine_map<(d0) -> (d0 mod 2)>>; memref<?x?xf32, strided<[?, ?], offset: ?>>"""
ODD_ATTRIBUTES = """unit; true; 1; -1 : i32; 3 : index; 1.5; 0x7FC00000 : f32; ""; "a\\00b"; @nowhere; @a::@b; [];
    [0]; [[]]; [[0, 1]]; [true]; [{}]; {}; array<i32>; array<i64>; array<i32: 0, -1, 1>; array<i64: 9>; i32; () -> ();
    dense<1> : vector<2xi32>; dense<> : tensor<0xf32>; affine_map<() -> ()>; affine_map<(d0)[s0] -> (s0, 0)>;
    affine_map<(d0) -> (d0 floordiv 0)>; affine_set<(d0) : ()>; strided<[1]>; #gpu<dim z>; #other.thing"""
ODD_TYPES, ODD_ATTRIBUTES = (re.split(r";\s+", each) for each in (ODD_TYPES, ODD_ATTRIBUTES))

_ELEMENT = r"(?:(?<![\w%@.#!])|(?<=[\d?]x))(?:[su]?i\d+|b?f\d+(?:E\w+)?|index)(?![\w.])"
_SIZE = r"(?<=[<x])(?:\d+|\?)(?=x)"
_TYPE = rf"(?:vector|memref)<(?:[^<>]|<[^<>]*>)*>|!llvm\.ptr(?:<\d>)?|(?<!x){_ELEMENT}"
_LITERAL = r"(?<![\w%@#^.])-?\d+(?![\w.])"
_OP_NAME = r"(?<![\w#!.%@])(?:a[fmr]\w+|cf|func|gpu|index|llvm|math|memref|rocdl|scf|ub|vector)\.[\w.]+"


def kind_of(token):
    """Tokens of one kind can often stand for each other, which gets a mutant past the syntax."""
    if re.fullmatch(r"[ifb]f?\d+|half|float|bfloat|double|ptr|index", token):
        return "type"
    return "number" if token[0].isdigit() else "word" if token[0].isalpha() else token[0]


class Mutator:
    """Changes tokens and lines, so it suits any text."""

    def __init__(self, text):
        self.text, self.tokens = text, TOKEN.findall(text)
        self.places = [index for index, token in enumerate(self.tokens) if not token.isspace()]
        self.kinds = collections.defaultdict(list)
        for token in dict.fromkeys(self.tokens):
            self.kinds[kind_of(token)].append(token)

    def mutant(self, seed):
        rng = random.Random(seed)
        tokens = list(self.tokens)
        if rng.random() < 0.2:
            return self._change_lines(rng, "".join(tokens))
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            place = rng.choice(self.places)
            tokens[place] = self._change_token(rng, self.tokens[place])
        return "".join(tokens)

    def _change_token(self, rng, token):
        relative = rng.choice(self.kinds[kind_of(token)])
        other = self.tokens[rng.choice(self.places)]
        renumbered = re.sub(r"\d+", lambda _: rng.choice(NUMBERS), token, count=1)
        edits = [relative, renumbered, "", other, f"{token} {other}", rng.choice(NOISE), token * 300]
        return rng.choices(edits, weights=[10, 5, 2, 2, 2, 2, 0.3])[0]

    def _change_lines(self, rng, text):
        lines = text.splitlines(keepends=True)
        here, there = rng.randrange(len(lines)), rng.randrange(len(lines))
        edit = rng.choice(["drop", "copy", "move", "cut"])
        if edit == "cut":
            return text[: rng.randrange(len(text))]
        line = lines[here] if edit == "copy" else lines.pop(here)
        if edit != "drop":
            lines.insert(there, line)
        return "".join(lines)


class MlirMutator(Mutator):
    """Also changes a type wherever it stands, and the parts of ops, which it then prints in generic form."""

    @cached_property
    def module(self):
        try:
            return lw.parse(self.text)
        except lw.Error:
            return None

    def mutant(self, seed):
        rng = random.Random(f"mlir {seed}")
        level, text = rng.choices(["tokens", "words", "ops"], [2, 5, 6])[0], self.text
        if level == "ops" and self.module:
            module = self.module.clone()
            if ops := list(module.walk())[1:]:
                for _ in range(rng.choice([1, 1, 2])):
                    rng.choice(_OP_CHANGES)(rng, _telling_op(rng, ops), ops)
            text = _generic_text(module)
        elif level != "tokens":
            for _ in range(rng.choice([1, 1, 2])):
                text = _change_word(rng, text)
        return super().mutant(seed) if text == self.text else text


def _generic_text(module):
    """A change can leave a use of a value that is gone, which prints as %outer."""
    Block().append(module)
    return print_op(module, generic=True)


def _change_word(rng, text):
    pattern, change, everywhere = rng.choice(_WORD_CHANGES)
    matches = list(re.finditer(pattern, text))
    if not matches:
        return text
    old = rng.choice(sorted({match[0] for match in matches}))
    new = change(rng, old)
    if rng.random() < everywhere:
        return re.sub(pattern, lambda match: new if match[0] == old else match[0], text)
    match = rng.choice([match for match in matches if match[0] == old])
    return text[: match.start()] + new + text[match.end() :]


def _number(rng, _=None):
    return rng.choice(SMALL if rng.random() < 0.6 else EXTREME)


def _other_element(rng, old):
    return rng.choice(INTEGERS + FLOATS if rng.random() < 0.15 else FLOATS if "f" in old else INTEGERS)


def _other_size(rng, _):
    return str(rng.choice(["?", 1, 3, 2**20, 2**40, abs(_number(rng))]))


def _other_type(rng, old):
    choices = [rng.choice(ODD_TYPES), re.sub(_ELEMENT, lambda match: _other_element(rng, match[0]), old)]
    if old.startswith(("vector", "memref")):
        choices.append(re.sub(_SIZE, lambda _: _other_size(rng, old), old, count=1))
        choices.append(old.replace("<", f"<{rng.choice([1, 2])}x", 1))
        choices.append(re.sub(r"<[\d?]+x", "<", old, count=1))
    else:
        choices += [f"vector<{rng.choice(['', '1x', '3x', '4x', '2x3x'])}{old}>"] * 2
    if old.startswith("memref"):
        plain = re.match(r"[^,]*", old[:-1])[0]
        strides = ", ".join(rng.choice(["?", "1", str(_number(rng))]) for _ in re.findall(_SIZE, plain))
        choices.append(f"{plain}, {rng.choice(SPACES)}>")
        choices.append(f"{plain}, strided<[{strides}], offset: {rng.choice(['?', _number(rng)])}>>")
    return rng.choice(choices)


def _other_op(rng, old):
    """Ops with like names, which sort together, tend to take like operands."""
    prefix, _, mnemonic = old.partition(".")
    if not (dialect := find_dialect(prefix)):
        return old
    names = sorted({*dialect.op_makers, mnemonic})
    near = names.index(mnemonic) + rng.choice([-3, -2, -1, 1, 2, 3, rng.randrange(len(names))])
    return f"{prefix}.{names[near % len(names)]}"


# What to look for, what to put in its place, and how often to do so wherever it stands.
_WORD_CHANGES = [
    *[(_ELEMENT, _other_element, 0.95)] * 3,
    *[(_TYPE, _other_type, 0.9)] * 3,
    *[(_LITERAL, lambda rng, _: str(_number(rng)), 0.3)] * 2,
    (_SIZE, _other_size, 0.95),
    (_OP_NAME, _other_op, 0.2),
]


def _telling_op(rng, ops):
    """Each kind of op is as likely as any other, so constants and loads do not take all the turns."""
    name = rng.choice(sorted({op.name for op in ops}))
    return rng.choice([op for op in ops if op.name == name])


def _read_attribute(text):
    return lw.parse(f"module attributes {{a.a = {text}}} {{}}").attrs["a.a"]


def _other_attribute(rng, old):
    if rng.random() < 0.2:
        return _read_attribute(rng.choice(ODD_ATTRIBUTES))
    if isinstance(old, attributes.IntegerAttr):
        return attributes.integer(_number(rng), old.type)
    if isinstance(old, attributes.FloatAttr):
        return attributes.FloatAttr(_number(rng) % (1 << old.type.bits), old.type)
    if isinstance(old, EnumAttr):
        return old.enum.wrap(rng.choice(list(old.enum.cases)))
    if isinstance(old, (attributes.ArrayAttr, attributes.DenseArrayAttr)) and old.value:
        items, place = list(old.value), rng.randrange(len(old.value))
        item = items[place]
        other = rng.choice([*SMALL, -1]) if isinstance(item, int) else _other_attribute(rng, item)
        items[place : place + 1] = rng.choice([[other], [other], [], [item, item]])
        return type(old)(tuple(items), *old.parameters[1:])
    try:
        return _read_attribute(_change_word(rng, old.text))
    except lw.Error:
        return old


def _change_attribute(rng, op, ops):
    fields = {field.name: field for field in op.declaration.attrs} if op.registered else {}
    if not (names := sorted({*op.attrs, *fields})):
        return _change_operand(rng, op, ops)
    name = rng.choice(names)
    old = op.attrs.pop(name, None)
    if old is None:
        old = fields[name].default or _first_of_kind(fields[name].kind)
    elif rng.random() < 0.2:
        return None
    op.attrs[name] = _other_attribute(rng, old)


def _first_of_kind(kind):
    if hasattr(kind, "cases"):
        return kind.wrap(next(iter(kind.cases)))
    if hasattr(kind, "element") or hasattr(kind, "item"):
        return kind.wrap([0] if hasattr(kind, "element") else [_first_of_kind(kind.item)])
    return kind.wrap(0) if hasattr(kind, "type") else attributes.UNIT


def _borrow_attribute(rng, op, ops):
    if entries := [entry for other in ops for entry in other.attrs.items()]:
        op.attrs.update([rng.choice(entries)])


def _values_before(op):
    block = op.parent
    if not block or op not in block.ops:
        return []
    earlier = [result for other in block.ops[: block.ops.index(op)] for result in other.results]
    return block.args + earlier + ([] if op.parent_op.isolated else _values_before(op.parent_op))


def _change_operand(rng, op, ops):
    if op.operands:
        place, values = rng.randrange(len(op.operands)), _values_before(op) or op.operands
        alike = [value for value in values if value.type is op.operands[place].type]
        op.operands[place] = rng.choice(alike if alike and rng.random() < 0.7 else values + op.results)


def _change_operand_count(rng, op, ops):
    step = rng.choice([-1, 1])
    place = rng.randrange(len(op.operands) + 1)
    op.operands[place : place + (step < 0)] = _values_before(op)[-1:] * (step > 0)
    if (sizes := op.attrs.get("operandSegmentSizes")) and isinstance(sizes, attributes.DenseArrayAttr):
        group = rng.randrange(len(sizes.value) or 1)
        counts = tuple(count + step * (n == group) for n, count in enumerate(sizes.value))
        op.attrs["operandSegmentSizes"] = attributes.DenseArrayAttr(counts, sizes.element)


def _change_value(rng, op, ops):
    values = op.results + [value for region in op.regions for block in region.blocks for value in block.args]
    if not values or rng.random() < 0.2:
        return op.results.append(Value(_read_attribute("i32").value, op))
    value = rng.choice(values)
    try:
        value.type = _read_attribute(_other_type(rng, value.type.text)).value
    except lw.Error:
        return None


def _change_name(rng, op, ops):
    if op.registered and op in op.parent.ops:
        other = op_class(_other_op(rng, op.name))(op.operands, (), op.attrs, op.regions, op.successors)
        other.results, other.parent = op.results, op.parent
        op.parent.ops[op.parent.ops.index(op)] = other


def _change_regions(rng, op, ops):
    regions, edit = list(op.regions), rng.choice(["add", "turn", "block", "argument", "branch"])
    if edit == "branch":
        op.successors = [*op.successors[rng.randrange(2) :], *op.parent.parent.blocks[-1:] * rng.randrange(2)]
    elif edit == "add" or not regions:
        regions.append(Region([Block()] * rng.randrange(2)))
    elif edit == "turn":
        regions = regions[::-1] if len(regions) > 1 else [Region()] * rng.randrange(2)
    elif edit == "block" or not regions[0].blocks:
        rng.choice(regions).append(Block())
    else:
        rng.choice(regions[0].blocks).add_argument(_read_attribute("index").value)
    op.regions = regions
    for region in regions:
        region.parent = op


def _copy_op(rng, op, ops):
    """To just before another op, if values of the types that it takes are in reach there."""
    other = rng.choice(ops)
    if other in other.parent.ops and not op.regions and not op.successors:
        reach = _values_before(other)
        alike = {old: [new for new in reach if new.type is old.type] for old in op.operands}
        if all(alike.values()):
            copy = op.clone({old: rng.choice(news) for old, news in alike.items()})
            other.parent.insert(other.parent.ops.index(other), copy)


def _invent_op(rng, op, ops):
    """Any op of any dialect, on poison of types that its declaration allows."""
    dialect = find_dialect(rng.choice(_INVENTED_DIALECTS))
    declaration = op_class(f"{dialect.name}.{rng.choice(sorted(dialect.op_makers))}").declaration
    if declaration.has_parts or declaration.op_class.terminator or op not in op.parent.ops:
        return
    element, shape = (
        rng.choice(["f32", "i32", *FLOATS, *INTEGERS]),
        rng.choice(["", "1x", "2x", "4x", "8x", "2x4x"]),
    )
    texts = [
        element,
        *(f"{kind}<{shape}{each}>" for kind in ("vector", "memref") for each in (element, "i1")),
    ]
    usual = [_read_attribute(text).value for text in (*texts, texts[1], "index")]
    chosen = {}

    def type_for(field):
        if field.like:
            return type_for(declaration.fields[field.like.key])
        others = usual if rng.random() < 0.9 else []
        allowed = [*filter(field.constraint.accepts, others)] or [
            *filter(field.constraint.accepts, _many_types())
        ]
        return chosen.setdefault(field.key, field.fixed or rng.choice(allowed or usual))

    counts = [1 if field.single else rng.choice([0, shape.count("x")]) for field in declaration.operands]
    types = [type_for(field) for field, count in zip(declaration.operands, counts) for _ in range(count)]
    sources = [op_class("ub.poison").build(type=type) for type in types]
    made = declaration.op_class([each.results[0] for each in sources], map(type_for, declaration.results))
    for field in declaration.attrs:
        if field.required or rng.random() < 0.2:
            first = _first_of_kind(field.kind)
            made.attrs[field.name] = rng.choice([first, _other_attribute(rng, first)])
    if declaration.segmented:
        made.attrs["operandSegmentSizes"] = IntArray(i32).wrap(counts)
    for each in (*sources, made):
        op.parent.insert(op.parent.ops.index(op), each)


@cache
def _many_types():
    forms = ["{}", "memref<?x{}>", *(f"vector<{count}x{{}}>" for count in (1, 2, 3, 4, 8, 16, 32))]
    texts = [form.format(element) for form in forms for element in INTEGERS + FLOATS]
    return [_read_attribute(text).value for text in texts + ODD_TYPES]


_INVENTED_DIALECTS = [*NAMES, *["amdgpu", "arith", "llvm", "math", "memref", "vector"] * 2]
_INVENTED_DIALECTS = [name for name in _INVENTED_DIALECTS if name != "test"]
_OP_CHANGES = [
    *[_invent_op] * 6,
    *[_change_attribute] * 5,
    *[_change_operand] * 3,
    *[_change_value] * 2,
    *(_borrow_attribute, _change_operand_count, _change_name, _change_regions, _copy_op),
]
