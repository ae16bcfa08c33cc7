"""The math that compiles without OCML, and what `afn` selects."""

import re

import numpy as np
import pytest
from support.arrays import kernel
from support.harness import run
from support.numerics import DTYPES, as_f64, elementwise, every

import lanewise as lw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FUNCTIONS = {
    name: getattr(np, name) for name in ("exp", "exp2", "log", "log2", "log10", "sqrt", "sin", "cos")
}
FUNCTIONS |= {"floor": np.floor, "ceil": np.ceil, "rsqrt": lambda x: 1 / np.sqrt(x)}
NATIVE = {"exp": "exp", "exp2": "exp", "log": "log", "log2": "log", "log10": "log", "sqrt": "sqrt"}
NATIVE |= {"rsqrt": "rsq", "sin": "sin", "cos": "cos"}
ACCURATE = [name for name in FUNCTIONS if name not in ("sin", "cos")]
WITHOUT_OCML = dict.fromkeys(("f16", "bf16", "f32"), ACCURATE) | {"f64": ["sqrt", "rsqrt", "floor", "ceil"]}


def assert_within_an_ulp(found, exact):
    numbers = ~np.isnan(exact)
    assert np.isnan(as_f64(found[~numbers])).all()
    codes = [
        each[numbers].view(f"i{found.itemsize}").astype(object) for each in (found, exact.astype(found.dtype))
    ]
    assert np.abs(codes[0] - codes[1]).max() <= 1


def compiled(ops, type, chip):
    body = "%v = memref.load %x[%t] : !x\n" + "".join(
        f"%r{n} = {op} : {type}\nmemref.store %r{n}, %out[%c{n}, %t] : !out\n" for n, op in enumerate(ops)
    )
    x = np.zeros((len(ops), 64), DTYPES[type])
    return lw.compile(lw.parse(kernel(body, {"x": x[0], "out": x})), chip=chip)


@pytest.mark.parametrize("chip", ["gfx908", "gfx950", "gfx1030", "gfx1201"])
@pytest.mark.parametrize("type", ["f16", "bf16", "f32", "f64"])
def test_it_compiles_where_no_device_library_is(type, chip, monkeypatch):
    monkeypatch.setattr("lanewise.codegen.device_libraries.folders", tuple)
    names = WITHOUT_OCML[type]
    assert compiled([*(f"math.{name} %v" for name in names), "arith.remf %v, %r0"], type, chip).hsaco
    with pytest.raises(lw.CompileError, match="'math.sin' op needs '__ocml_sin"):
        compiled(["math.sin %v"], type, chip)


@pytest.mark.parametrize("name", NATIVE)
def test_afn_is_the_instruction_and_at_most_a_product(name):
    found = re.findall(r"\bv_(\w+?)_f32", compiled([f"math.{name} %v fastmath<afn>"], "f32", "gfx942").asm)
    assert [each for each in found if each != "mul"] == [NATIVE[name]] and len(found) <= 2


@pytest.mark.parametrize(("type", "tolerance"), [("f32", 2e-6), ("f16", 2e-3)])
def test_afn_is_close(type, tolerance):
    x = np.random.default_rng(1).uniform(0.01, 8, 256).astype(DTYPES[type])
    results = elementwise({"x": x}, [(type, f"math.{name} %x fastmath<afn> : {type}") for name in NATIVE])
    for name, result in zip(NATIVE, results):
        np.testing.assert_allclose(
            as_f64(result), FUNCTIONS[name](as_f64(x)), tolerance, tolerance, err_msg=name
        )


@pytest.mark.parametrize("type", ["f16", "f32"])
def test_without_afn_each_is_within_an_ulp_on_subnormals_too(type):
    """Every f16, and as many f32 codes, spread over all exponents."""
    x = every("f16") if type == "f16" else (np.arange(1 << 16, dtype="u4") * 0x10001).view("f4")
    results = elementwise({"x": x}, [(type, f"math.{name} %x : {type}") for name in ACCURATE])
    for name, result in zip(ACCURATE, results):
        assert_within_an_ulp(result, FUNCTIONS[name](as_f64(x)))


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["gfx942", "gfx1100"])
@pytest.mark.parametrize("type", ["f16", "bf16", "f32", "f64"])
def test_the_machine_code_is_within_an_ulp(type, chip):
    """On random codes. The simulator's instructions round once, so this measures what LLVM puts around them."""
    dtype = np.dtype(DTYPES[type])
    x = np.frombuffer(np.random.default_rng(2).bytes(1024 * dtype.itemsize), dtype).reshape(-1, 64)
    names = WITHOUT_OCML[type]
    binary = compiled([*(f"math.{name} %v" for name in names), "arith.remf %v, %r0"], type, chip)
    for row in x:
        found = np.zeros((len(names) + 1, 64), dtype)
        run(binary, row.copy(), found, chip=chip)
        wanted = [*(FUNCTIONS[name](as_f64(row)) for name in names), np.fmod(as_f64(row), as_f64(found[0]))]
        assert_within_an_ulp(found, np.array(wanted))
