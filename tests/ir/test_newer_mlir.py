"""Every op goes through MLIR 24, as `iree-opt`, and both forms that it prints read back as the same op."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, generator, iree_tool, piped
from support.samples import amdgpu, rocdl

import lanewise as lw
from lanewise.dialects.newer import ROCDL_ENUMS
from lanewise.dialects.rocdl.ops import signature_of
from lanewise.ir.attributes import OpaqueAttr, integer
from lanewise.ir.dialect import NAMES, find_dialect
from lanewise.ir.printer import print_op
from lanewise.llvmir.writer import write_llvm

HERE = Path(__file__).parent
# iree-opt has no index or test dialect, and MLIR 24 dropped these rocdl ops. spirv's are only carried along.
NOT_IN_IREE = r"(index|test|spirv)\..*|rocdl\.((workgroup|grid)\.dim\..|tensor\..*\.d2)"


def standard_texts():
    files = [HERE / "standard_ops.mlir", HERE / "other_ops.mlir", ROOT / "tests/llvm/all_ops.mlir"]
    return [
        re.sub(r".*= index\..*", "", file.read_text()).replace("-3 : index", "-3 : i64") for file in files
    ]


def amdgpu_texts():
    def first(chip, wanted):
        return next(
            form for form in amdgpu.matrix_forms(chip, lw.hardware.chips.CHIPS[chip].wave) if wanted(form)
        )

    sample, matrix, moves = amdgpu.Sample, amdgpu.matrix_sample, "cbsz = 1 : i32, abid = 1 : i32"
    tile = "globalSize [2, 2] globalStride [2, 1] sharedSize [2, 2]"
    base, gather, descriptor = (
        "!amdgpu.tdm_base<i32>",
        "!amdgpu.tdm_gather_base<i32, i32>",
        "!amdgpu.tdm_descriptor",
    )
    arrays = "memref<4xi32, 1>", "memref<4xi32, 3>"
    between = f"%a[%c], %b[%c] : {', '.join(arrays)}"
    fat = "memref<4xf32, #amdgpu.address_space<fat_raw_buffer>>"
    samples = [
        matrix(first("gfx942", lambda form: form.row.blocks > 1), moves, blgp="bcast_third_16"),
        matrix(first("gfx942", lambda form: form.a_type == "f64"), "negateA, negateC"),
        matrix(first("gfx942", lambda form: form.a_type == "xf32")),
        matrix(first("gfx942", lambda form: form.row.sparse), moves),
        matrix(first("gfx950", lambda form: form.row.scale_block)),
        matrix(first("gfx1250", lambda form: form.row.scale_block)),
        matrix(
            first("gfx1100", lambda form: form.a_type == "iu8"), "unsignedA, clamp, subwordOffset = 1 : i32"
        ),
        amdgpu.ext_fp8("vector<4xf8E5M2>", 1),
        amdgpu.trunc_fp8("f8E5M2", 1),
        amdgpu.stochastic_fp8("f8E5M2", 1),
        amdgpu.scaled_ext(4, "f8E5M2", 1, "f32"),
        amdgpu.scaled_trunc(2, "f32", 1, "f8E5M2"),
        amdgpu.scaled_ext_matrix("f8E5M2", "f32", 32, 0, 1),
        amdgpu.dpp("row_shl(3 : i32)", "i32", "row_mask = 10 : i32, bank_mask = 3 : i32, bound_ctrl = true"),
        amdgpu.swizzle("1 2 3"),
        sample("permlane_swap %a 16 {fetch_inactive = true, bound_ctrl = true} : i32", ("i32",), "i32"),
        sample(
            "raw_buffer_load {boundsCheck = false, indexOffset = 2 : i32} %a[%b] sgprOffset %b "
            ": memref<4xf32>, i32 -> f32",
            ("memref<4xf32>", "i32"),
            "f32",
        ),
        *(
            amdgpu.buffer_write(name, f"memref<?x{type}>", type, "indexOffset = 2 : i32")
            for name, type in [
                ("store", "f32"),
                ("atomic_fadd", "f32"),
                ("atomic_fmax", "f32"),
                ("atomic_smax", "i32"),
                ("atomic_umin", "i32"),
            ]
        ),
        amdgpu.buffer_swap("memref<?xi32>", "i32"),
        sample(
            f"fat_raw_buffer_cast %a validBytes(%b) boundsCheck(false) resetOffset : memref<4xf32> to {fat}",
            ("memref<4xf32>", "i64"),
            fat,
        ),
        sample("lds_barrier"),
        sample("sched_barrier allow = <non_mem_non_sideffect|ds_read>"),
        sample("memory_counter_wait load(1) store(2) ds(3) exp(4) tensor(5)"),
        sample(f"gather_to_lds {between.replace(': ', ': f32, ')}", (*arrays, "index")),
        sample(
            "transpose_load %a[%b] : memref<4xf16, 3> -> vector<4xf16>",
            ("memref<4xf16, 3>", "index"),
            "vector<4xf16>",
        ),
        sample(f"make_dma_base {between} -> {base}", (*arrays, "index"), base),
        sample(f"make_gather_dma_base {between} -> {gather}", (*arrays, "index"), gather),
        sample(f"make_dma_descriptor %a {tile} : {base} -> {descriptor}", (base,), descriptor),
        sample(
            f"make_gather_dma_descriptor %a[%b] {tile} : {gather}, vector<2xi32> -> {descriptor}",
            (gather, "vector<2xi32>"),
            descriptor,
        ),
        sample(f"tensor_load_to_lds %a : {descriptor}", (descriptor,)),
        sample(f"tensor_store_from_lds %a : {descriptor}", (descriptor,)),
    ]
    return ["".join(each.function(f"f{number}") for number, each in enumerate(samples))]


# A value for each immediate that MLIR 24 makes an enum of, and how it writes that, by the ops that have it.
ENUMS = [
    (r"mfma\.scale", "cbsz blgp", 1, "matrix_format<fp8_e5m2>"),
    (r"mfma\.f64", "blgp", 5, "mfma_neg_modifier<neg_a|neg_c>"),
    (r"mfma", "blgp", 3, "mfma_perm_b<rotate_16_right>"),
    (r"wmma", "modC", 2, "wmma_c_modifier<abs>"),
    (r"wmma", "fmtA fmtB", 1, "matrix_format<fp8_e5m2>"),
    (r"wmma", "scaleAType scaleBType", 1, "wmma_matrix_scale<row1>"),
    (r"wmma", "fmtScaleA fmtScaleB", 2, "wmma_matrix_scale_format<e4m3>"),
    (r"sched", "mask", 264, "sched_group_mask<mfma_wmma|ds_read>"),
    (r".*asyncmark", "stages", 33, "async_stages<tensor|buffer_global_load>"),
    (r".*atomic", "aux", 18, "gfx12_atomic_cache_policy<nt|scope_dev>"),
    (r"raw\.buffer", "aux", 3, "pre_gfx12_cache_policy<glc|slc>"),
    (r".*\.b\d+|tensor|.*prefetch", "aux cpol cachePolicy scope", 9, "gfx12_cache_policy<nt|scope_se>"),
    (r"", "aux", 17, "gfx942_cache_policy<sc0|sc1>"),
]


def enums_of(name):
    rows = [(field, row[2:]) for row in reversed(ENUMS) if re.match(row[0], name) for field in row[1].split()]
    return dict(rows)


def rocdl_texts():
    kernels = []
    for name in find_dialect("rocdl").op_makers:
        if not re.fullmatch(NOT_IN_IREE, f"rocdl.{name}"):
            fields = {"cbsz": 1, "abid": 1, "opselB": 2, "reuseA": 1, "clamp": 1}
            fields |= {field: code for field, (code, _) in enums_of(name).items()}
            if name.startswith("swmmac"):  # MLIR 24 takes fewer types than LLVM.
                fields |= {"index": "i32"} | dict.fromkeys(["c", "res"] * ("bf16f32" in name), "v8bf16")
            kernels.append(rocdl.kernel(name, rocdl.choices(name)[0] | fields, f"k{len(kernels)}"))
    return ["".join(kernels)]


def table_texts(covered):
    """Each remaining op on the first types that it takes. These differ from a written one only in name."""
    scalars = ["f32", "i32"]
    others = [
        "vector<4xf32>",
        "vector<4xi32>",
        "!llvm.ptr",
        "i8",
        "f64",
        "i1",
        "index",
        "f8E8M0FNU",
        "!llvm.ptr<1>",
    ]
    pairs = [f"!llvm.struct<({a}, {b})>" for a, b in [("i32", "i1"), ("f32", "f32")]]
    functions = []
    for op in [op for name in NAMES for op in find_dialect(name).all_ops()]:
        if op.name not in covered and not re.fullmatch(NOT_IN_IREE, op.name):
            functions.append(next(filter(None, attempts(op, scalars + others, scalars + others + pairs))))
    return ["".join(text.replace("@f", f"@f{number}") for number, text in enumerate(functions))]


FIELDS = {
    "predicate": "1",
    "dimension": "#gpu<dim y>",
    "is_zero_poison": "true",
    "is_int_min_poison": "true",
    "isVolatile": "true",
}
OPERANDS = {
    "llvm.intr.memset": ["!llvm.ptr", "i8", "i32"],
    "llvm.intr.memmove": ["!llvm.ptr", "!llvm.ptr", "i32"],
}


def attempts(op, operand_types, result_types):
    declaration = op.declaration
    fields = ", ".join(f"{f.name} = {FIELDS.get(f.name, '1 : i32')}" for f in declaration.attrs if f.required)
    count = len(declaration.operands)
    lists = [[first, *[rest] * count][:count] for first in operand_types for rest in (first, *operand_types)]
    for types in [OPERANDS[op.name]] if op.name in OPERANDS else map(list, dict.fromkeys(map(tuple, lists))):
        for result in result_types if declaration.results else [""]:
            names, results = [f"%a{n}" for n in range(count)], ", ".join([result] * len(declaration.results))
            call = f'"{op.name}"({", ".join(names)}) {{{fields}}} : ({", ".join(types)}) -> ({results})'
            text = f"func.func @f({', '.join(map(': '.join, zip(names, types)))}) {{\n{call}\nreturn\n}}\n"
            with suppress(lw.CompileError):
                lw.parse(text)
                yield text


@cache
def corpus():
    texts = [*standard_texts(), *amdgpu_texts(), (HERE / "newer_ops.mlir").read_text(), *rocdl_texts()]
    return texts + table_texts({op.name for text in texts for op in lw.parse(text).walk()})


def with_fields_of_24(op):
    name = op.name.removeprefix("rocdl.")
    if op.name.startswith("rocdl."):
        operands = [each for each in signature_of(name).arguments if not each.is_attribute]
        for argument, value in zip(operands, list(op.operands)):
            if argument.constant and (argument.name == "aux" or "mfma" in name):
                op.attrs[argument.name] = value.constant
                op.operands.remove(value)
        for field, (_, spelt) in enums_of(name).items():
            if op.attrs.pop(field, None):
                op.attrs[field.replace("scope", "cachePolicy")] = OpaqueAttr(f"#rocdl.{spelt}")
        op.operands += op.operands[1:2] * name.startswith("tensor.")
    if re.search(r"buffer.atomic.(fadd|fmax|smax|umin)", name) and not op.results:
        op.results = [lw.ir.core.Value(op.operands[0].type, op)]
    if "intr.masked" in name and "alignment" in op.attrs:
        op.attrs["alignment"] = integer(op.attrs["alignment"].value)


GENERIC_EDITS = {
    r"#(\w+)<(\w+) (\w+)>": r"#\1.\2<\3>",
    r"#amdgpu\.mfma_perm_b": "#rocdl.mfma_perm_b",
    r"#amdgpu\.sched_barrier_opt<non_mem_non_sideffect": "#rocdl.sched_group_mask<non_mem_non_sideeffect",
    r'("gpu.launch".*array<i32:[^>]*)': r"\1, 0",
    r'(wmma\.b?f[^"]*x(?:4|32)\.[^"]*".*), signA = false, signB = false': r"\1",
}


def generic_form_of_24(text):
    module = lw.parse(text)
    for op in module.walk():
        with_fields_of_24(op)
    text = print_op(module, generic=True)
    for pattern, replacement in GENERIC_EDITS.items():
        text = re.sub(pattern, replacement, text)
    on_named_barrier = r"barrier.(?:init|join|signal.var)|get.named|wakeup"
    named = rf'(?s)llvm\.func"(?:(?!llvm\.func").)*?(?:{on_named_barrier})[^\n]*'
    return re.sub(named, lambda function: function[0].replace("ptr<3>", "ptr<15>"), text)


def test_the_corpus_has_every_op():
    covered = {op.name for text in corpus() for op in lw.parse(text).walk()}
    missing = {op.name for name in NAMES for op in find_dialect(name).all_ops()} - covered
    assert [name for name in missing if not re.fullmatch(NOT_IN_IREE, name)] == []


@pytest.mark.parametrize("flags", [(), ("--mlir-print-op-generic",)], ids=["custom", "generic"])
def test_every_op_reads_back_from_mlir_24(flags):
    for text in corpus():
        theirs = lw.parse(piped(iree_tool("iree-opt"), generic_form_of_24(text), *flags))
        # Immediates come back as constants of their own, which LLVM IR writes in place.
        show = write_llvm if text.startswith("llvm.func @k0") else str
        assert show(theirs).replace("#llvm.loop_unroll", "").splitlines() == show(lw.parse(text)).splitlines()


def test_mlir_24_reads_the_new_ops_as_we_print_them():
    ours = str(lw.parse((HERE / "newer_ops.mlir").read_text()))
    ours = re.sub(r"(atomic_smax) ", r"\1 boundsCheck(true) ", ours)  # The rest of that op is in 22's form.
    assert str(lw.parse(piped(iree_tool("iree-opt"), ours))) == str(lw.parse(ours))


def test_we_have_all_the_ops_of_mlir_24s_dialects():
    for name in "amdgpu", "arith", "rocdl":
        source = (generator("iree") / f"iree/compiler/dialects/_{name}_ops_gen.py").read_text()
        assert set(re.findall(rf'OPERATION_NAME = "{name}\.(.*)"', source)) <= set(
            find_dialect(name).op_makers
        )


@pytest.mark.parametrize("enum", ROCDL_ENUMS)
def test_enums_have_the_codes_of_mlir_24(enum):
    source = (generator("iree") / "iree/compiler/dialects/_amdgpu_enum_gen.py").read_text()
    cases = re.search(rf"(?is)class {enum.replace('_', '')}\(.*?\n\n(.*?)\n\n", source)[1]
    theirs = {name.removesuffix("_op"): int(code) for name, code in re.findall(r"(\w+) = (\d+)", cases)}
    known_to_llvm_22 = 2047 if enum == "sched_group_mask" else -1
    assert ROCDL_ENUMS[enum].codes == {name: code & known_to_llvm_22 for name, code in theirs.items()}


def in_function(statement):
    return f"func.func @f(%x: f32, %i: i8, %p: !llvm.ptr, %m: memref<f32>) {{\n{statement}\nreturn\n}}"


@pytest.mark.parametrize(
    ("newer", "older"),
    [
        ("arith.extui %i nneg : i8 to i32", "arith.extui %i : i8 to i32"),
        ('%0 = llvm.inline_asm "", "" : () -> !llvm.void', 'llvm.inline_asm "", "" : () -> ()'),
        ("arith.addf %x, %x to_nearest_even : f32", "arith.addf %x, %x : f32"),
        ("memref.load %m[] invariant(true) : memref<f32>", "memref.load %m[] : memref<f32>"),
        (
            "llvm.atomicrmw ignore_denormal_mode fadd %p, %x monotonic : !llvm.ptr, f32",
            "llvm.atomicrmw fadd %p, %x monotonic {rocdl.ignore_denormal_mode} : !llvm.ptr, f32",
        ),
    ],
)
def test_a_new_attribute_is_dropped_or_restated(newer, older):
    assert str(lw.parse(in_function(newer))) == str(lw.parse(in_function(older)))


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("arith.addf %x, %x upward : f32", "roundingmode"),
        ('"math.fma"(%x, %x, %x) <{roundingmode = 2 : i32}> : (f32, f32, f32) -> f32', "roundingmode"),
        ("llvm.atomicrmw fmaximumnum %p, %x monotonic : !llvm.ptr, f32", "fmaximumnum"),
        ("gpu.initialize_named_barrier %i : i8 -> !gpu.named_barrier", "gpu.initialize_named_barrier"),
        ("rocdl.sched.barrier valu|unheard_of", "unheard_of"),
    ],
)
def test_what_would_change_the_meaning_is_refused_by_name(statement, named):
    with pytest.raises(lw.CompileError, match=f"<string>:2:.*{named}"):
        lw.parse(in_function(statement))


@pytest.mark.parametrize(
    ("others", "single", "want"),
    [("ieee", "preservesign", [0, 1]), ("preservesign", "ieee", [1, 0]), ("ieee", "ieee", [1, 1])],
)
def test_a_functions_denormal_modes_are_obeyed(others, single, want):
    modes = ", ".join(
        f"{types}_{side}_mode = {mode}"
        for types, mode in (("default", others), ("float", single))
        for side in ("output", "input")
    )
    doubling = "%v{0} = llvm.load %p{0} : !llvm.ptr<1> -> f{0}\n%s{0} = llvm.fadd %v{0}, %v{0} : f{0}\n"
    doubling += "llvm.store %s{0}, %p{0} : f{0}, !llvm.ptr<1>\n"
    module = lw.parse(f"""llvm.func @k(%p32: !llvm.ptr<1>, %p64: !llvm.ptr<1>)
        attributes {{rocdl.kernel, denormal_fpenv = #llvm.denormal_fpenv<{modes}>}} {{
        {doubling.format(32)}{doubling.format(64)}llvm.return }}""")
    tiny = np.array([1e-40], "f4"), np.array([1e-310], "f8")
    lw.simulate(module, *tiny, chip="gfx942", grid=1, block=1)
    assert [array[0] > 0 for array in tiny] == want
