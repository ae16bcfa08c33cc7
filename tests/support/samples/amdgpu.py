"""Single amdgpu ops as text, in a function or in a kernel that gives each lane its own operands."""

from typing import NamedTuple

from lanewise.hardware.chips import CHIPS
from lanewise.hardware.matrix import FORMAT_CODES
from lanewise.hardware.matrix_forms import forms
from lanewise.ir.parser import parse
from lanewise.passes.registry import make_pass
from support.lanes import lane_kernel, mlir_type, per_lane

OP_LINE = 3  # of `Sample.function`


class Sample(NamedTuple):
    """`text` reads %a, %b and so on, which have the types `inputs`."""

    text: str
    inputs: tuple = ()
    result: str | None = None

    def statement(self):
        return f"{'%r = ' if self.result else ''}amdgpu.{self.text}"

    def function(self, name="f"):
        parameters = ", ".join(f"%{value}: {type}" for value, type in zip("abcdefghi", self.inputs))
        return f"\nfunc.func @{name}({parameters}) {{\n  {self.statement()}\n  return\n}}\n"

    def _outputs(self):
        return {"r": self.result} if self.result and not self.result.startswith("memref") else {}

    def kernel(self, name="k"):
        return lane_kernel(self.statement(), dict(zip("abcdefghi", self.inputs)), self._outputs(), name)

    def applied(self, *arrays, chip, wave=None):
        """The result's bytes, a row a lane."""
        inputs = dict(zip("abcdefghi", zip(self.inputs, arrays)))
        return next(iter(per_lane(self.statement(), inputs, self._outputs(), chip=chip, wave=wave)), None)


def after(text, name, options=""):
    """The text of a program after one named pass."""
    program = parse(text, "test.mlir")
    make_pass(name, options).run(program)
    return str(parse(str(program), "output.mlir"))


# Matrix ops


def matrix_forms(chip, wave):
    """Every instruction of the chip that an amdgpu op stands for, with some mixes of the small formats."""
    for form in forms(CHIPS[chip], wave):
        if form.row.a_type == "f8f6f4" and form.row.has_op:
            yield from (
                form.with_formats(a, b) for a, b in zip(FORMAT_CODES, FORMAT_CODES[1:] + FORMAT_CODES)
            )
        elif form.row.has_op and form.row.kind != "swmmac" and form.row.c_type == form.row.d_type:
            yield form


def matrix_sample(form, attributes="", blgp="none", scaled=True, integers="i"):
    row = form.row
    a, b, c = (
        mlir_type(element.replace("xf", "f").replace("iu", integers), layout.items)
        for layout, element in ((form.a, form.a_type), (form.b, form.b_type), (form.c, row.c_type))
    )
    stated = [f"blocks = {row.blocks} : i32"] * (row.blocks > 1) + ["reducePrecision"] * (
        row.a_type == "xf32"
    )
    stated += [attributes] * bool(attributes)
    product, types = f"{row.shape} %a * %b + %c", f": {a}, {b}, {c}"
    if row.scale_block and row.kind == "wmma":
        scales = mlir_type("f8E8M0FNU", row.k // row.scale_block)
        lanes = attributes or "a_first_scale_lane = 0 : i32, b_first_scale_lane = 16 : i32"
        text = f"scaled_wmma {row.shape} (%d * %a) * (%e * %b) + %c {{{lanes}}}"
    elif row.scale_block and scaled:
        scales, text = mlir_type("f8E8M0FNU", 4), f"scaled_mfma {row.shape} (%d[1] * %a) * (%e[3] * %b) + %c"
    elif row.sparse:
        positions = mlir_type("i16", 2) if form.a.width == 8 else mlir_type("i8", 4)
        text = f"sparse_mfma {product} sparse(%d : {positions}) {{{', '.join(stated)}}} {types}"
        return Sample(text, (a, b, c, positions), c)
    else:
        permutation = f"blgp = {blgp}" if row.kind == "mfma" else ""
        return Sample(f"{row.kind} {product} {{{', '.join(stated)}}} {permutation} {types}", (a, b, c), c)
    return Sample(f"{text} : {scales}, {a}, {scales}, {b}, {c}", (a, b, c, scales, scales), c)


# Conversions


def ext_fp8(source, index, result="f32"):
    return Sample(f"ext_packed_fp8 %a[{index}] : {source} to {result}", (source,), result)


def _into(packed, existing, name):
    return (f"%{name}", f" into {packed}", (packed,)) if existing else ("undef", "", ())


def trunc_fp8(small, word, existing=True):
    into, type, more = _into(mlir_type(small, 4), existing, "c")
    text = f"packed_trunc_2xfp8 %a, %b into {into}[word {word}] : f32 to {mlir_type(small, 4)}{type}"
    return Sample(text, ("f32", "f32", *more), mlir_type(small, 4))


def stochastic_fp8(small, index, existing=True):
    into, type, more = _into(mlir_type(small, 4), existing, "c")
    text = f"packed_stoch_round_fp8 %a + %b into {into}[{index}] : f32 to {mlir_type(small, 4)}{type}"
    return Sample(text, ("f32", "i32", *more), mlir_type(small, 4))


def scaled_ext(count, small, index, wide):
    source = f"vector<{count}x{small}>"
    return Sample(
        f"scaled_ext_packed %a[{index}], %b : {source} to {mlir_type(wide, 2)}",
        (source, "f32"),
        mlir_type(wide, 2),
    )


def scaled_trunc(count, wide, index, small, existing=True):
    source, packed = f"vector<{count}x{wide}>", mlir_type(small, 8 if small == "f4E2M1FN" else 4)
    into, type, more = _into(packed, existing, "c")
    text = f"packed_scaled_trunc %a into {into}[{index}], %b : {source} to {packed}{type}"
    return Sample(text, (source, "f32", *more), packed)


def scaled_ext_matrix(small, wide, block, lane, byte):
    count = 16 if small.startswith("f6") else 8
    inputs, result = (mlir_type(small, count), mlir_type("f8E8M0FNU", 4)), mlir_type(wide, count)
    fields = f"blockSize({block}) firstScaleLane({lane}) firstScaleByte({byte})"
    return Sample(
        f"scaled_ext_packed_matrix %a scale(%b) {fields} : {', '.join(inputs)} -> {result}", inputs, result
    )


# Cross-lane ops


def dpp(kind, type="i32", attributes=""):
    return Sample(f"dpp %a %b {kind} {{{attributes}}} : {type}", (type, type), type)


def swizzle(masks, type="i32"):
    return Sample(f"swizzle_bitmode %a {masks} : {type}", (type,), type)


def permlane_swap(length, type="i32"):
    return Sample(f"permlane_swap %a {length} : {type}", (type,), type)


# Buffers


def buffer_load(memref, type, attributes="", rank=1):
    indices, types = ", ".join(f"%{name}" for name in "bcd"[:rank]), ", i32" * rank
    text = f"raw_buffer_load {{{attributes}}} %a[{indices}] : {memref}{types} -> {type}"
    return Sample(text, (memref, *["i32"] * rank), type)


def buffer_write(name, memref, type, attributes=""):
    text = f"raw_buffer_{name} {{{attributes}}} %c -> %a[%b] : {type} -> {memref}, i32"
    return Sample(text, (memref, "i32", type))


def buffer_swap(memref, type):
    text = f"raw_buffer_atomic_cmpswap %c, %d -> %a[%b] : {type} -> {memref}, i32"
    return Sample(text, (memref, "i32", type, type), type)
