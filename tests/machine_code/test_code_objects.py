"""Reading code objects: of each version, in bundles, and damaged in every way."""

import random
import struct
from types import SimpleNamespace

import numpy as np
import pytest
from support import piped, tool
from support.assembly import assembled
from support.harness import run

import lanewise as lw
from lanewise.codegen.linker import link
from lanewise.machine_code.assembler import assemble
from lanewise.machine_code.code_object import CodeObject

SIZE = """
define amdgpu_kernel void @k(ptr addrspace(1) %out) {{
  %block = call ptr addrspace(4) @llvm.amdgcn.{}.ptr()
  %at = getelementptr i8, ptr addrspace(4) %block, i32 {}
  %size = load i16, ptr addrspace(4) %at
  store i16 %size, ptr addrspace(1) %out
  ret void
}}
!llvm.module.flags = !{{!0}}
!0 = !{{i32 1, !"amdhsa_code_object_version", i32 {}00}}
"""
BODY = """v_cmp_gt_u32 vcc, 40, v0
s_and_saveexec_b64 s[10:11], vcc
s_cbranch_execz end
global_load_dword v2, v1, s[4:5]
WAIT
v_cvt_f32_i32 v2, v2
ds_write_b32 v1, v2
ds_read_b32 v3, v1
WAIT
v_pk_add_f16 v2, v2, v3
global_store_dword v1, v2, s[4:5]
end:"""


def with_llc(text, chip):
    return link(assemble(piped("llc-22", text, "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={chip}"), chip))


def block_size_in(hsaco, **options):
    out = np.zeros(1, np.int16)
    lw.simulate(SimpleNamespace(hsaco=hsaco), out, grid=1, block=37, **options)
    return out[0]


@pytest.mark.parametrize(
    ("version", "source"), [(4, ("dispatch", 4)), (5, ("implicitarg", 12)), (6, ("implicitarg", 12))]
)
def test_each_version_runs(version, source):
    hsaco = with_llc(SIZE.format(*source, version), "gfx90a")
    assert (CodeObject(hsaco, "k").version, block_size_in(hsaco)) == (version, 37)


def test_generic_code_runs_on_each_of_its_chips():
    hsaco = with_llc(SIZE.format("dispatch", 4, 6), "gfx11-generic")
    assert block_size_in(hsaco) == block_size_in(hsaco, chip="gfx1151") == 37
    with pytest.raises(lw.CompileError, match="is for gfx1100, .* or gfx1153, not for gfx942"):
        block_size_in(hsaco, chip="gfx942")
    with pytest.raises(lw.CompileError, match="is for waves of 32 lanes, not of 64"):
        block_size_in(hsaco, wave=64)


def test_the_chip_picks_from_an_offload_bundle():
    members = {"host-x86_64-unknown-linux-": b""}
    members |= {
        f"hipv4-amdgcn-amd-amdhsa--{chip}": with_llc(SIZE.format("dispatch", 4, 5), chip)
        for chip in ("gfx90a", "gfx1030")
    }
    head, position = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(members)), 4096
    for name, data in members.items():
        head += struct.pack("<QQQ", position, len(data), len(name)) + name.encode()
        position += len(data)
    bundle = head.ljust(4096, b"\0") + b"".join(members.values())
    assert CodeObject(bundle, "k", "gfx1030").chip == "gfx1030"
    assert block_size_in(bundle, chip="gfx90a") == 37
    with pytest.raises(lw.CompileError, match="holds code for gfx90a and gfx1030"):
        block_size_in(bundle)


def patched(data, offset, *values):
    return data[:offset] + bytes(values) + data[offset + len(values) :]


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda data: b"", "is no code object"),
        (lambda data: data[:40], "its header cannot be read"),
        (lambda data: data[:-100], "cut short"),
        (lambda data: patched(data, 18, 62), "not for amdgcn-amd-amdhsa"),
        (lambda data: patched(data, 16, 1), "not linked"),
        (lambda data: patched(data, 8, 1), "of version 3"),
        (lambda data: patched(data, 48, 0x20), "a chip that Lanewise does not know"),
        (lambda data: data.replace(b"amdhsa.kernels", b"amdhsa.kennels"), "its metadata cannot be read"),
        (lambda data: b"CCOB" + data, "compressed offload bundle"),
    ],
)
def test_a_file_that_is_not_right_is_refused_by_name(damage, problem, tmp_path):
    (path := tmp_path / "k.co").write_bytes(damage(assembled(BODY, lds=256).hsaco))
    with pytest.raises(lw.CompileError, match=f"k.co: error: .*{problem}"):
        run(path, np.zeros(64, np.int32))


def test_a_missing_file_and_a_missing_chip_are_errors(tmp_path):
    with pytest.raises(lw.CompileError, match="cannot read the file"):
        lw.simulate(tmp_path / "k.hsaco", grid=1)
    with pytest.raises(lw.Error, match="only a code object says which chip"):
        lw.simulate(tmp_path / "k.mlir", grid=1)


def mutants(data, places, count):
    rng = random.Random(0)
    for _ in range(count):
        changed = bytearray(data)
        for place in rng.choices(places, k=rng.choice([1, 1, 2, 6])):
            changed[place] = rng.choice([0, 0xFF, rng.getrandbits(8), changed[place] ^ 1 << rng.randrange(8)])
        yield SimpleNamespace(hsaco=bytes(changed))


def survivors(kernels):
    """Each either runs, or gets an error that is no fault of ours."""
    count = 0
    for kernel in kernels:
        try:
            run(kernel, np.zeros(64, np.int32), timeout=0.5)
            count += 1
        except lw.Error as error:
            assert "internal error" not in str(error)
    return count


@pytest.mark.parametrize("count", [25, pytest.param(400, marks=pytest.mark.slow)])
def test_random_damage_never_gives_a_traceback(count):
    tool("llvm-mc-22")
    data = assembled(BODY, lds=256).hsaco
    [text] = [section for section in CodeObject(data, "k").file.sections if section.name == ".text"]
    for places in [at for at, byte in enumerate(data) if byte], range(text.offset, text.offset + text.size):
        assert 0 < survivors(mutants(data, places, count)) < count


def test_a_report_on_machine_code(tmp_path):
    loop = "s_mov_b32 s9, 2\nback: global_load_dword v3, v1, s[4:5]\nWAIT\ns_sub_u32 s9, s9, 1\ns_cbranch_scc0 back"
    (path := tmp_path / "k.co").write_bytes(assembled(f"{loop}\n{BODY}", lds=256).hsaco)
    [kernel] = lw.analyze(path).kernels.values()
    assert (kernel.resources.vgprs, kernel.resources.lds_bytes, kernel.counts) == (64, 256, None)
    assert (kernel.listing.mix["LDS"], kernel.listing.mix["global memory"]) == (2, 3)
    assert [loop.instructions for loop in kernel.loops] == [4]
    report = lw.analyze(path, np.zeros(64, np.int32), grid=1, block=64)
    assert sorted(count.executions for count in report.kernels["k"].counts) == [1, 1, 1, 1, 3]
    assert "gfx942" in str(report) and "ds_write_b32 v1, v2" in report.html()
