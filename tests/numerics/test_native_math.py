"""The math that compiles without OCML, and what `afn` selects."""

import re

import numpy as np
import pytest
from support.arrays import kernel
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
    names = ["floor", "ceil", "sqrt", "rsqrt"] if type == "f64" else ACCURATE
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
        wanted = FUNCTIONS[name](as_f64(x)).astype(x.dtype)
        numbers = ~np.isnan(wanted)
        assert np.isnan(result[~numbers]).all(), name
        codes = [each[numbers].view(f"i{x.itemsize}").astype(np.int64) for each in (result, wanted)]
        assert np.abs(codes[0] - codes[1]).max() <= 1, name
