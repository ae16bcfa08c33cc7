"""The ops that came with MLIR 23 and 24 give NumPy's values, and compile or are refused by name."""

import ml_dtypes as ml
import numpy as np
import pytest
from support.harness import LDS, fault_of, mlir, run
from support.lanes import assert_same_bits, mlir_type, pack_codes, per_lane
from support.matrices import dtype_of, from_registers, operand_types, to_registers

import lanewise as lw
from lanewise.hardware.chips import CHIPS
from lanewise.hardware.floats import FORMATS
from lanewise.hardware.matrix_forms import forms

LANE = np.arange(32)
GLOBAL = "#gpu.address_space<global>"


def one(statement, result, dtype, chip, compiles=True, **inputs):
    (found,) = per_lane(f"%r = {statement}", inputs, {"r": result}, chip=chip, compiles=compiles)
    return found.view(dtype).squeeze()


def run_and_compile(module, *arrays, chip="gfx1250", block=32, **launch):
    run(module, *arrays, chip=chip, block=block, **launch)
    assert lw.compile(module, chip=chip).hsaco


# arith and gpu


def every_value(element):
    format = FORMATS[element]
    codes = np.resize(np.arange(1 << format.bits), max(64, 1 << format.bits))
    return codes.astype(f"u{max(1, format.bits // 8)}").view(format.dtype)


@pytest.mark.parametrize(
    ("source", "target"), [("f16", "bf16"), ("bf16", "f16"), ("f8E5M2", "f8E4M3FN"), ("f8E4M3FNUZ", "f8E5M2")]
)
def test_convertf(source, target):
    x, dtype = every_value(source), FORMATS[target].dtype
    found = one(f"arith.convertf %x : {source} to {target}", target, dtype, "gfx942", x=(source, x))
    with np.errstate(all="ignore"):
        assert_same_bits(found, x.astype("f4").astype(dtype))


def test_convertf_in_a_rounding_mode():
    x = np.linspace(-9, 9, 64).astype("f2")
    found = one("arith.convertf %x toward_zero : f16 to bf16", "bf16", "u2", "gfx942", x=("f16", x))
    np.testing.assert_array_equal(found, x.astype("f4").view("u4") >> 16)


@pytest.mark.parametrize("element", ["f16", "bf16", "f8E4M3FN", "f8E5M2FNUZ"])
def test_flush_denormals(element):
    x = every_value(element)
    found = one(f"arith.flush_denormals %x : {element}", element, x.dtype, "gfx942", x=(element, x))
    with np.errstate(all="ignore"):
        wide = x.astype("f8")
        assert_same_bits(found, np.where(abs(wide) < ml.finfo(x.dtype).tiny, 0 * wide, wide).astype(x.dtype))


@pytest.mark.parametrize(
    ("element", "dtype"), [("f32", "f4"), ("f16", "f2"), ("f64", "f8"), ("bf16", ml.bfloat16)]
)
@pytest.mark.parametrize("name", ["maximumnumf", "minimumnumf"])
def test_extremes_skip_nans_and_order_zeros(name, element, dtype):
    values = np.array([-np.inf, -2.5, -0.0, 0.0, 1.0, np.inf, np.nan, np.nan]).astype(dtype)
    codes = values.view(f"u{values.itemsize}")
    codes[7] = codes[5] + 1  # a signalling NaN
    first, second = np.indices((8, 8)).reshape(2, 64)
    numbers = np.where(first < 6, first, second), np.where(second < 6, second, first)
    want = values[(np.maximum if name == "maximumnumf" else np.minimum)(*numbers)]
    inputs = {"x": (element, values[first]), "y": (element, values[second])}
    assert_same_bits(one(f"arith.{name} %x, %y : {element}", element, dtype, "gfx942", **inputs), want)


@pytest.mark.parametrize(("kind", "combine"), [("maximumnumf", np.nanmax), ("minimumnumf", np.nanmin)])
def test_reductions_skip_nans(kind, combine):
    x = np.random.default_rng(0).normal(size=(64, 3)).astype("f4")
    x[np.arange(64), np.arange(64) % 3] = np.nan
    body = f"""%own = vector.reduction <{kind}>, %x : vector<3xf32> into f32
        %all = gpu.subgroup_reduce {kind} %own : (f32) -> f32"""
    results = {"own": "f32", "all": "f32"}
    own, all = per_lane(body, {"x": ("vector<3xf32>", x)}, results, chip="gfx942", compiles=True)
    np.testing.assert_array_equal(own.view("f4")[:, 0], combine(x, 1))
    assert set(all.view("f4").flat) == {combine(x)}


def test_subui_extended():
    x, y = np.random.default_rng(0).integers(0, 1 << 32, (2, 64), "u4")
    body = "%d, %b = arith.subui_extended %x, %y : i32, i1"
    inputs = {"x": ("i32", x), "y": ("i32", y)}
    difference, borrow = per_lane(body, inputs, {"d": "i32", "b": "i1"}, chip="gfx942", compiles=True)
    np.testing.assert_array_equal([difference.view("u4")[:, 0], borrow[:, 0] & 1], [x - y, x < y])


@pytest.mark.parametrize(("chip", "type"), [("gfx942", "i64"), ("gfx1100", "i32"), ("gfx1100", "i64")])
def test_ballot(chip, type):
    votes = np.arange(CHIPS[chip].wave) % 3 == 1
    found = one(f"gpu.ballot %p : {type}", type, f"u{int(type[1:]) // 8}", chip, p=("i1", votes))
    assert set(found.tolist()) == {sum(1 << int(lane) for lane in np.flatnonzero(votes))}


def test_a_ballot_narrower_than_the_wave_is_refused():
    with pytest.raises(lw.CompileError, match="no room for 64 lanes"):
        one("gpu.ballot %p : i32", "i32", "u4", "gfx942", p=("i1", np.ones(64, bool)))


def exchange(barrier, partner):
    return mlir(
        "%x: memref<128xi32>",
        f"""%own = memref.load %x[%t] : memref<128xi32>
        memref.store %own, %lds[%t] : memref<128xi32, LDS>
        gpu.barrier {barrier}
        %from = arith.xori %t, %c{partner} : index
        %other = memref.load %lds[%from] : memref<128xi32, LDS>
        memref.store %other, %x[%t] : memref<128xi32>""",
        lds="%lds: memref<128xi32, LDS>",
    )


@pytest.mark.parametrize("chip", ["gfx942", "gfx1201"])
@pytest.mark.parametrize(("barrier", "partner"), [(f"memfence [{LDS}]", 65), ("scope <subgroup>", 5)])
def test_barriers_order_what_they_name(barrier, partner, chip):
    x = np.arange(128, dtype="i4")
    run_and_compile(exchange(barrier, partner), x, chip=chip, block=128)
    np.testing.assert_array_equal(x, np.arange(128) ^ partner)


def test_a_barrier_of_one_wave_does_not_order_two():
    fault_of(exchange("scope <subgroup>", 65), np.zeros(128, "i4"), block=128, match="race|LDS")


# Dot products

DOTS = [  # the elements of A and B, that of C, flags, the rocdl op, and a chip
    ("f16", "f16", "f32", "", "fdot2", "gfx942"),
    ("f16", "f16", "f16", "", "fdot2.f16.f16", "gfx1100"),
    ("bf16", "bf16", "f32", "", "fdot2.f32.bf16", "gfx950"),
    ("bf16", "bf16", "bf16", "", "fdot2.bf16.bf16", "gfx1201"),
    *((f"i{32 // n}", f"i{32 // n}", "i32", "", f"sdot{n}", "gfx90a") for n in (2, 4, 8)),
    *((f"i{32 // n}", f"i{32 // n}", "i32", "unsignedA unsignedB", f"udot{n}", "gfx908") for n in (2, 4, 8)),
    ("i8", "i8", "i32", "unsignedA", "sudot4", "gfx1100"),
    ("i4", "i4", "i32", "unsignedB", "sudot8", "gfx1201"),
    *(
        (a, b, "f32", "", f"dot4.f32.{first}.{second}", "gfx1201")
        for first, a in (("fp8", "f8E4M3FN"), ("bf8", "f8E5M2"))
        for second, b in (("fp8", "f8E4M3FN"), ("bf8", "f8E5M2"))
    ),
]


def factors(element, unsigned, lanes, seed):
    """The numbers, and their bytes. Floats are small and positive, which every rounding leaves exact."""
    rng = np.random.default_rng(seed)
    if element[0] != "i":
        values = rng.integers(0, 5, (lanes, 32 // FORMATS[element].bits))
        return values, values.astype(FORMATS[element].dtype)
    bits = int(element[1:])
    values = rng.integers(0, 1 << bits, (lanes, 32 // bits)) - (0 if unsigned else 1 << bits - 1)
    return values, pack_codes(values & (1 << bits) - 1, bits)


@pytest.mark.parametrize(("chip", "truncates"), [("gfx1100", False), ("gfx1201", True)])
def test_a_dot_product_rounds_to_bf16_as_its_chip_does(chip, truncates):
    bf16, pair = dtype_of("bf16"), mlir_type("bf16", 2)
    x, y = np.zeros((2, 32, 2), bf16)
    x[:, 0], y[:, 0] = np.arange(129, 161) * (-1) ** (np.arange(32) // 2), 1.5  # Many products are ties.
    exact = x[:, 0].astype("f4") * y[:, 0].astype("f4")
    inputs = {"x": (pair, x), "y": (pair, y), "z": ("bf16", np.zeros(32, bf16))}
    found = one(f"amdgpu.dot %x * %y + %z : {pair}, {pair}, bf16", "bf16", bf16, chip, **inputs)
    expected = (exact.view("u4") & 0xFFFF0000).view("f4") if truncates else exact
    np.testing.assert_array_equal(found, expected.astype(bf16))


@pytest.mark.parametrize(("a", "b", "c", "flags", "instruction", "chip"), DOTS, ids=[row[4] for row in DOTS])
def test_dot(a, b, c, flags, instruction, chip):
    lanes = CHIPS[chip].wave
    (x, x_bytes), (y, y_bytes) = factors(a, "A" in flags, lanes, 0), factors(b, "B" in flags, lanes, 1)
    types, start = [mlir_type(a, x.shape[1]), mlir_type(b, x.shape[1]), c], np.arange(lanes)
    inputs = dict(zip("xyz", zip(types, [x_bytes, y_bytes, start.astype(dtype_of(c))])))
    statement = f"amdgpu.dot %x * %y + %z {flags} : {', '.join(types)}"
    found = one(statement, c, dtype_of(c), chip, **inputs)
    np.testing.assert_array_equal(found, ((x * y).sum(1) + start).astype(dtype_of(c)))
    parameters = ", ".join(f"%{name}: {type}" for name, type in zip("xyz", types))
    module = lw.parse(f"func.func @f({parameters}) {{\n%r = {statement}\nreturn\n}}")
    lw.passes.registry.make_pass("convert-amdgpu-to-rocdl", f"chipset={chip}").run(module)
    assert f"rocdl.{instruction} " in str(module)


def test_a_clamped_dot_saturates():
    x, top = np.full((64, 4), 100, "i1"), 2**31 - 1
    start = (top - 1000 * np.arange(64)).astype("i4")
    statement = "amdgpu.dot %x * %x + %z clamp : vector<4xi8>, vector<4xi8>, i32"
    found = one(statement, "i32", "i4", "gfx942", x=("vector<4xi8>", x), z=("i32", start))
    np.testing.assert_array_equal(found, np.minimum(start.astype("i8") + 40000, top))


def test_a_dot_that_the_chip_lacks_is_refused_by_name():
    x, z = ("vector<4xi8>", np.zeros((64, 4), "i1")), ("i32", np.zeros(64, "i4"))
    with pytest.raises(lw.CompileError, match="sudot4, which gfx942 does not have"):
        one(
            "amdgpu.dot %x * %x + %z unsignedA : vector<4xi8>, vector<4xi8>, i32",
            "i32",
            "i4",
            "gfx942",
            x=x,
            z=z,
        )


# Sparse matrices

SPARSE = [
    form
    for chip, wave in (("gfx1201", 32), ("gfx1201", 64), ("gfx1250", 32))
    for form in forms(CHIPS[chip], wave)
    if form.row.sparse and (wave == 32 or form.row.a_type in ("f16", "iu8"))
]


@pytest.mark.parametrize("form", SPARSE, ids=lambda form: f"{form.chip}-{form.wave}-{form.row}")
def test_sparse_wmma(form):
    rng, row = np.random.default_rng(0), form.row
    a, b, c = (rng.integers(-3, 4, (1, *layout.shape)) for layout in (form.a, form.b, form.c))
    positions = np.sort(rng.random((1, 1, 16, row.k // 4, 4)).argsort()[..., :2]).reshape(a.shape)
    dense = np.zeros((*a.shape[:-1], row.k))
    np.put_along_axis(dense, np.arange(row.k // 2) // 2 * 4 + positions, a, axis=-1)
    inputs = {}
    for name, values, element in ("a", a, form.a_type), ("b", b, form.b_type), ("c", c, row.c_type):
        layout = getattr(form, name)
        data = to_registers(
            layout, values.astype(dtype_of(element)), form.wave, layout.items * layout.width // 8
        )
        inputs[name] = mlir_type(element.replace("iu", "i"), layout.items), data
    size = max(4, form.a.items // 4)
    inputs["i"] = (
        f"vector<{size}xi8>",
        to_registers(form.sparse_index(), positions.astype("u1"), form.wave, size),
    )
    types, result = ", ".join(inputs[name][0] for name in "abc"), inputs["c"][0]
    flag = "wave64" * (form.wave == 64)
    body = f"%d = amdgpu.sparse_wmma {row.shape} %a * %b + %c sparse(%i : {inputs['i'][0]}) {flag} : {types}"
    if row.c_type != row.d_type:  # No amdgpu op stands for it.
        index = operand_types(form)["index"]
        inputs["i"] = index, inputs["i"][1]
        body = f"%d = rocdl.{row.name} %a, %b, %c, %i : ({types}, {index}) -> {result}"
    (d,) = per_lane(body, inputs, {"d": result}, chip=form.chip.name, wave=form.wave, compiles=True)
    d = np.ascontiguousarray(d[:, : form.d.items * form.d.width // 8])
    np.testing.assert_array_equal(
        from_registers(form.d, d, form.wave, dtype_of(row.d_type)).astype("f8"), dense @ b + c
    )


# Lanes and ids


@pytest.mark.parametrize("cross", [False, True])
def test_permlane_var(cross):
    x, selectors = np.arange(32) * 1.5 + 1e10, np.random.default_rng(0).integers(0, 16, 32, "i4")
    statement = f"amdgpu.permlane_var %x, %s cross({str(cross).lower()}) : f64"
    found = one(statement, "f64", "f8", "gfx1201", x=("f64", x), s=("i32", selectors))
    np.testing.assert_array_equal(found, x[(LANE & 16 ^ 16 * cross) + selectors])


def test_rsq():
    x = np.arange(1, 65, dtype="f4")
    np.testing.assert_allclose(
        one("rocdl.rsq %x f32 -> f32", "f32", "f4", "gfx942", x=("f32", x)), x**-0.5, 2e-7
    )


@pytest.mark.parametrize("name", ["wave.id", *(f"cluster.workgroup.id.{axis}" for axis in "xyz")])
def test_ids(name):
    """A launch has no clusters, so each workgroup is the first of its own."""
    out = np.full(96, -1, "i4")
    body = f"%id = rocdl.{name} : i32\nrocdl.wave.barrier\nmemref.store %id, %out[%t] : memref<96xi32>"
    run_and_compile(mlir("%out: memref<96xi32>", body), out, block=96)
    np.testing.assert_array_equal(out, np.arange(96) // 32 * (name == "wave.id"))


# Memory

RESOURCE = """%size = arith.constant 200 : i32
    %flags = arith.constant 159744 : i32
    %stride = arith.constant 0 : i16
    %r = rocdl.make.buffer.rsrc %p, %stride, %size, %flags : <1>, i32 to <8>"""


@pytest.mark.parametrize(("offset", "want"), [(12, 4), (200, 0)])
def test_scalar_buffer_load(offset, want):
    out = np.full(64, -1, "i4")
    body = f"""{RESOURCE}
        %v = rocdl.ptr.s.buffer.load %r, %at, 0 : i32
        memref.store %v, %out[%t] : memref<64xi32>"""
    module = mlir("%p: !llvm.ptr<1>, %at: i32, %out: memref<64xi32>", body)
    run_and_compile(module, np.arange(1, 65, dtype="i4"), offset, out, chip="gfx942", block=64)
    assert out.tolist() == [want] * 64


@pytest.mark.parametrize(
    ("name", "type", "chip"),
    [
        ("fadd", "f32", "gfx942"),
        ("fmax", "f32", "gfx942"),
        ("fmax", "f32", "gfx1201"),
        ("smax", "i32", "gfx90a"),
        ("umin", "i32", "gfx1100"),
    ],
)
def test_a_buffer_atomic_gives_the_old_value(name, type, chip):
    x, memref = np.arange(32).astype(dtype_of(type)), f"memref<32x{type}>"
    body = f"""%i = arith.index_cast %t : index to i32
        %v = memref.load %y[%t] : {memref}
        %old = amdgpu.raw_buffer_atomic_{name} boundsCheck(true) %v -> %x[%i] : {type} -> {memref}, i32
        memref.store %old, %y[%t] : {memref}"""
    y = x[::-1].copy()
    run_and_compile(mlir(f"%x: {memref}, %y: {memref}", body), x, y, chip=chip)
    combine = {"fadd": np.add, "umin": np.minimum}.get(name, np.maximum)
    np.testing.assert_array_equal([x, y], [combine(LANE, LANE[::-1]), LANE])


POINTERS = """%base = llvm.mlir.addressof @lds : !llvm.ptr<3>
    %i = arith.index_cast %t : index to i32
    %global = llvm.getelementptr %p[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, TYPE
    %local = llvm.getelementptr %base[%i] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, TYPE"""
LDS_ARRAY = "llvm.mlir.global internal @lds() {addr_space = 3 : i32, alignment = 16} : !llvm.array<512 x i8>"
MARKED_COPIES = {
    "global.load.async.lds": "%global, %base, 4, 0, 0 : !llvm.ptr<1>, !llvm.ptr<3>",
    "load.async.to.lds": "%global, %base, 4, 0, gfx942<nt> : !llvm.ptr<1>, !llvm.ptr<3>",
    "raw.ptr.buffer.load.async.lds": "%r, %base, %four, %at, %zero, %zero, 0",
}


def marked_copy(name, wait):
    body = f"""{POINTERS.replace("TYPE", "i32")}
        {RESOURCE}
        %zero = arith.constant 0 : i32
        %four = arith.constant 4 : i32
        %at = arith.muli %i, %four : i32
        rocdl.{name} {MARKED_COPIES[name]}
        rocdl.asyncmark
        {wait}
        %v = llvm.load %local : !llvm.ptr<3> -> i32
        memref.store %v, %out[%t] : memref<64xi32>"""
    return mlir("%p: !llvm.ptr<1>, %out: memref<64xi32>", body, before=LDS_ARRAY)


@pytest.mark.parametrize("name", MARKED_COPIES)
def test_a_marked_copy_simulates_and_is_refused_by_the_compiler(name):
    x, out = np.arange(1, 65, dtype="i4"), np.full(64, -1, "i4")
    module = marked_copy(name, "rocdl.wait.asyncmark 0 stages = buffer_global_load")
    run(module, x, out)
    np.testing.assert_array_equal(out, x * (x <= 50) if "buffer" in name else x)
    with pytest.raises(lw.CompileError, match=f"LLVM 22 has no llvm.amdgcn.{name}"):
        lw.compile(module, chip="gfx942")


@pytest.mark.parametrize("wait", ["rocdl.wait.asyncmark 1", "rocdl.wait.asyncmark 0 stages = tensor"])
def test_a_marked_copy_needs_its_wait(wait):
    x = np.zeros(64, "i4")
    fault_of(marked_copy("load.async.to.lds", wait), x, x.copy(), match="llvm.load")


@pytest.mark.parametrize("bits", [8, 32, 64, 128])
def test_asynchronous_store_from_lds(bits):
    type = f"vector<{bits // 8}xi8>"
    body = f"""{POINTERS.replace("TYPE", type)}
        %v = vector.load %x[%t, %c0] : memref<32x{bits // 8}xi8>, {type}
        llvm.store %v, %local : {type}, !llvm.ptr<3>
        gpu.barrier
        rocdl.global.store.async.from.lds.b{bits} %global, %local, 0, 0 : !llvm.ptr<1>, !llvm.ptr<3>
        rocdl.s.wait.asynccnt 0
        %blank = arith.constant dense<0> : {type}
        llvm.store %blank, %local : {type}, !llvm.ptr<3>"""
    x = np.random.default_rng(0).integers(-128, 128, (32, bits // 8), "i1")
    out = np.zeros_like(x)
    run_and_compile(mlir(f"%p: !llvm.ptr<1>, %x: memref<32x{bits // 8}xi8>", body, before=LDS_ARRAY), out, x)
    np.testing.assert_array_equal(out, x)


@pytest.mark.parametrize("size", [1, 4, 8, 16])
def test_asynchronous_load_to_lds_with_a_mask(size):
    array, lds, row = f"memref<32x{size}xi8>", f"memref<32x{size}xi8, LDS>", f"vector<{size}xi8>"
    body = f"""%blank = arith.constant dense<7> : {row}
        vector.store %blank, %lds[%t, %c0] : {lds}, {row}
        gpu.barrier
        %on = arith.cmpi ult, %t, %c20 : index
        %mirror = arith.subi %c31, %t : index
        %far = arith.constant 1000000 : i64
        amdgpu.global_prefetch %x[%far, %far] RT SE speculative : {array}
        amdgpu.global_load_async_to_lds %x[%mirror, %c0], %lds[%t, %c0], %on : {row}, {array}, {lds}
        rocdl.s.wait.asynccnt 0
        %v = vector.load %lds[%t, %c0] : {lds}, {row}
        vector.store %v, %out[%t, %c0] : {array}, {row}"""
    x = np.random.default_rng(0).integers(-128, 128, (32, size), "i1")
    out = np.zeros_like(x)
    run_and_compile(mlir(f"%x: {array}, %out: {array}", body, lds=f"%lds: {lds}"), x, out)
    np.testing.assert_array_equal(out, np.where(LANE[:, None] < 20, x[::-1], 7))


@pytest.mark.parametrize(("element", "dtype"), [("i16", "i2"), ("i8", "i1")])
def test_global_transpose_load(element, dtype):
    """Each eight lanes transpose their eight rows."""
    array, row = f"memref<32x8x{element}, {GLOBAL}>", f"vector<8x{element}>"
    body = f"""%v = amdgpu.global_transpose_load %x[%t, %c0] : {array} -> {row}
        vector.store %v, %out[%t, %c0] : {array}, {row}"""
    x = np.arange(256).astype(dtype).reshape(32, 8)
    out = np.zeros_like(x)
    run_and_compile(mlir(f"%x: {array}, %out: {array}", body), x, out, chip="gfx1201")
    np.testing.assert_array_equal(out, x.reshape(4, 8, 8).swapaxes(1, 2).reshape(32, 8))


BARRIER, STATE = "memref<!amdgpu.ds_barrier_state, LDS>", "!amdgpu.ds_barrier_state"


@pytest.mark.parametrize(
    "arrival",
    [
        f"%before = amdgpu.ds_barrier_arrive %b[], %one : {BARRIER}, i64 -> {STATE}",
        f"amdgpu.ds_async_barrier_arrive %b[] : {BARRIER}\nrocdl.s.wait.asynccnt 0",
    ],
)
@pytest.mark.parametrize(
    ("participants", "want"), [(40, [39, 7, 0, 0]), (32, [31, 31, 7, 1]), (10, [9, 7, 5, 1])]
)
def test_a_barrier_in_lds_counts_arrivals(arrival, participants, want):
    """Each of 32 lanes arrives once."""
    fields = ["init_count", "pending_count", "phase"]
    body = f"""%one = arith.constant 1 : i64
        amdgpu.ds_barrier_init %b[], %n : {BARRIER}, i32
        gpu.barrier
        {arrival}
        gpu.barrier
        %state = amdgpu.ds_barrier_poll_state %b[] : {BARRIER} -> {STATE}
        {" ".join(f"%{field} = amdgpu.ds_barrier_state_{field} %state : {STATE} -> i32" for field in fields)}
        %odd = amdgpu.ds_barrier_state_phase_parity %state : {STATE} -> i1
        %parity = arith.extui %odd : i1 to i32
        %all = vector.from_elements %init_count, %pending_count, %phase, %parity : vector<4xi32>
        vector.store %all, %out[%t, %c0] : memref<32x4xi32>, vector<4xi32>"""
    out = np.zeros((32, 4), "i4")
    run_and_compile(mlir("%n: i32, %out: memref<32x4xi32>", body, lds=f"%b: {BARRIER}"), participants, out)
    assert out.tolist() == [want] * 32


def test_a_barrier_in_lds_publishes_the_loads_before_it():
    """Two waves each fetch half of the array, and read the other's half once the phase has turned."""
    body = f"""%all = arith.constant 64 : i32
        %first = arith.cmpi eq, %t, %c0 : index
        scf.if %first {{ amdgpu.ds_barrier_init %b[], %all : {BARRIER}, i32 }}
        gpu.barrier
        amdgpu.global_load_async_to_lds %x[%t], %lds[%t] : i32, memref<64xi32>, memref<64xi32, LDS>
        amdgpu.ds_async_barrier_arrive %b[] : {BARRIER}
        scf.while : () -> () {{
          %state = amdgpu.ds_barrier_poll_state %b[] : {BARRIER} -> {STATE}
          %turned = amdgpu.ds_barrier_state_phase_parity %state : {STATE} -> i1
          %true = arith.constant true
          %waiting = arith.xori %turned, %true : i1
          scf.condition(%waiting)
        }} do {{ scf.yield }}
        %mirror = arith.subi %c63, %t : index
        %v = memref.load %lds[%mirror] : memref<64xi32, LDS>
        memref.store %v, %out[%t] : memref<64xi32>"""
    x, out = np.arange(64, dtype="i4"), np.zeros(64, "i4")
    lds = f"%b: {BARRIER}, %lds: memref<64xi32, LDS>"
    run_and_compile(mlir("%x: memref<64xi32>, %out: memref<64xi32>", body, lds=lds), x, out, block=64)
    np.testing.assert_array_equal(out, x[::-1])
