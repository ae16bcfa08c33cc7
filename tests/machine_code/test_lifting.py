"""Whole kernels as machine code: EXEC, loops, calls, memory, the descriptor, waits, and what faults say."""

# ruff: noqa: E501

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import optional, tool
from support.assembly import assembled
from support.harness import fault_of, llvm, mlir, run

import lanewise as lw
from lanewise.hardware.chips import CHIPS

LANE = np.arange(64, dtype=np.int32)
FAMILIES = [
    (chip.name, wave)
    for chip in {chip.family: chip for chip in CHIPS.values()}.values()
    for wave in chip.waves
]
QUICK = [("gfx942", 64), ("gfx1201", 32)]
ON_EACH_FAMILY = pytest.mark.parametrize(
    ("chip", "wave"),
    [each if each in QUICK else pytest.param(*each, marks=pytest.mark.slow) for each in FAMILIES],
)
STORE = "global_store_dword v1, v2, s[4:5]"


def stored(body, chip="gfx942", block=64, **options):
    """What the kernel leaves in v2."""
    out = np.full(block, -1, np.int32)
    run(assembled(f"{body}\n{STORE}", chip, **options), out, chip=chip, block=block)
    return out


def compiled(module, *args, chip, wave=None, **options):
    run(lw.compile(module, chip=chip, wave=wave), *args, chip=chip, **options)


# EXEC and control flow


def test_lanes_that_are_off_keep_their_registers():
    body = """v_mov_b32 v2, 7
    v_cmp_gt_u32 vcc, 40, v0
    s_and_saveexec_b64 s[10:11], vcc
    v_mul_u32_u24 v2, 3, v0
    v_cmpx_lt_u32 vcc, 9, v0
    v_add_u32 v2, 1000, v2
    s_andn2_b64 exec, s[10:11], exec
    v_sub_u32 v2, 0, v2
    s_mov_b64 exec, s[10:11]"""
    assert_array_equal(stored(body), np.select([LANE < 10, LANE < 40], [-3 * LANE, 3 * LANE + 1000], -7))


def test_a_loop_may_change_exec_and_registers_unseen():
    body = """v_mov_b32 v2, 0
    v_mov_b32 v3, 0
    s_mov_b32 s10, 0
    again: s_lshr_b64 exec, exec, 8
    s_set_gpr_idx_on 1, gpr_idx(SRC1,DST)
    v_add_u32 v2, 1, v2
    s_set_gpr_idx_off
    s_add_u32 s10, s10, 1
    s_cmp_lt_u32 s10, 5
    s_cbranch_scc1 again
    s_mov_b64 exec, -1
    v_mov_b32 v2, v3"""
    assert_array_equal(stored(body), np.minimum(7 - LANE // 8, 5))


def test_a_loop_may_have_two_entries():
    body = """v_mov_b32 v2, v0
    s_mov_b32 s10, 3
    s_cmp_eq_u32 s2, 0
    s_cbranch_scc1 second
    first: v_lshlrev_b32 v2, 1, v2
    second: v_add_u32 v2, 1, v2
    s_sub_u32 s10, s10, 1
    s_cbranch_scc0 first"""
    assert_array_equal(stored(body), 8 * LANE + 15)


def test_a_scalar_can_be_spilled_to_a_lane_that_the_block_lacks():
    body = """s_mov_b32 s10, 0
    again: v_writelane_b32 v5, s10, 50
    s_add_u32 s10, s10, 7
    s_cmp_lt_u32 s10, 20
    s_cbranch_scc1 again
    s_mov_b32 s12, 25
    s_lshl_b32 s12, s12, 1
    s_add_u32 s12, s12, s2
    v_readlane_b32 s11, v5, s12
    v_add_u32 v2, s11, v0"""
    assert_array_equal(stored(body, block=5), LANE[:5] + 14)


def test_vector_instructions_can_be_skipped():
    body = "v_mov_b32 v2, v0\ns_setvskip 2, 1\nv_mov_b32 v2, 0\ns_setvskip 1, s2\nv_mov_b32 v2, 1\ns_setvskip 2, s2\nv_not_b32 v2, v2"
    assert_array_equal(stored(body), ~LANE)


COLLATZ = """
%p = getelementptr i32, ptr addrspace(1) %x, i32 %t
%start = load i32, ptr addrspace(1) %p
%odd = trunc i32 %t to i1
br i1 %odd, label %loop, label %other
loop:
%n = phi i32 [%start, %entry], [%next, %loop]
%steps = phi i32 [0, %entry], [%more, %loop]
%up = trunc i32 %n to i1
%triple = mul i32 %n, 3
%grown = add i32 %triple, 1
%half = lshr i32 %n, 1
%next = select i1 %up, i32 %grown, i32 %half
%more = add i32 %steps, 1
%done = icmp eq i32 %next, 1
br i1 %done, label %end, label %loop
other:
%quotient = sdiv i32 -100000, %start
br label %end
end:
%result = phi i32 [%more, %loop], [%quotient, %other]
store i32 %result, ptr addrspace(1) %p"""


@ON_EACH_FAMILY
def test_divergent_loop_in_a_partial_wave(chip, wave):
    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    x = np.arange(2, 92, dtype=np.int32)
    want = [steps(n) if t % 2 else -(100000 // n) for t, n in enumerate(x.tolist())]
    compiled(llvm("ptr addrspace(1) %x", COLLATZ), x, chip=chip, wave=wave, block=90)
    assert x.tolist() == want


CALLS = """
define internal i32 @fibonacci(i32 %n) noinline {
  %small = icmp ult i32 %n, 2
  br i1 %small, label %base, label %step
base: ret i32 %n
step:
  %a = sub i32 %n, 1
  %b = sub i32 %n, 2
  %x = call i32 @fibonacci(i32 %a)
  %y = call i32 @fibonacci(i32 %b)
  %sum = xor i32 %x, -1
  %all = sub i32 %y, %sum
  %less = sub i32 %all, 1
  ret i32 %less
}
define internal i32 @negated(i32 %n) noinline {
  %r = sub i32 0, %n
  ret i32 %r
}
define internal void @put(ptr %to, i32 %n) noinline {
  store i32 %n, ptr %to
  ret void
}
@table = addrspace(1) global [2 x ptr] [ptr @fibonacci, ptr @negated]
@tile = internal addrspace(3) global [64 x i32] undef"""


@ON_EACH_FAMILY
def test_recursion_function_pointers_and_flat_addresses(chip, wave):
    body = """%own = alloca i32, addrspace(5)
    %which = and i32 %t, 1
    %slot = getelementptr ptr, ptr addrspace(1) @table, i32 %which
    %callee = load ptr, ptr addrspace(1) %slot
    %n = lshr i32 %t, 3
    %value = call i32 %callee(i32 %n)
    %private = addrspacecast ptr addrspace(5) %own to ptr
    call void @put(ptr %private, i32 %value)
    %shared = getelementptr i32, ptr addrspace(3) @tile, i32 %t
    %flat = addrspacecast ptr addrspace(3) %shared to ptr
    %kept = load i32, ptr addrspace(5) %own
    call void @put(ptr %flat, i32 %kept)
    %result = load i32, ptr addrspace(3) %shared
    %p = getelementptr i32, ptr %x, i32 %t
    call void @put(ptr %p, i32 %result)"""
    x = np.zeros(64, np.int32)
    compiled(llvm("ptr %x", body, CALLS), x, chip=chip, wave=wave)
    assert_array_equal(x, np.where(LANE % 2, -(LANE // 8), np.take([0, 1, 1, 2, 3, 5, 8, 13], LANE // 8)))


# What the launch provides


@ON_EACH_FAMILY
def test_ids_and_sizes_along_every_axis(chip, wave):
    kinds = "thread_id", "block_id", "block_dim", "grid_dim"
    body = [f"%{kind}_{axis} = gpu.{kind} {axis}" for kind in kinds for axis in "xyz"]
    place = ", ".join(f"%{kind}_{axis}" for kind in ("block_id", "thread_id") for axis in "xyz")
    for n, name in enumerate(f"%{kind}_{axis}" for kind in kinds[2:] for axis in "xyz"):
        body.append(f"memref.store {name}, %out[{place}, %c{n}] : memref<2x3x4x5x6x7x6xindex>")
    out = np.zeros((2, 3, 4, 5, 6, 7, 6), np.int64)
    kernel = mlir("%out: memref<2x3x4x5x6x7x6xindex>", "\n".join(body))
    compiled(kernel, out, chip=chip, wave=wave, grid=(2, 3, 4), block=(5, 6, 7))
    assert (out == [5, 6, 7, 2, 3, 4]).all()


def test_arguments_can_be_preloaded():
    out = np.zeros(64, np.int32)
    kernel = assembled(
        ".p2align 8\nv_lshlrev_b32 v1, 2, v0\nglobal_store_dword v1, v0, s[2:3]",
        user_sgpr_kernarg_preload_length=2,
        user_sgpr_kernarg_preload_offset=0,
    )
    run(kernel, out)
    assert_array_equal(out, LANE)


@pytest.mark.parametrize(
    ("directives", "want"),
    [
        ({}, 3),
        ({"float_denorm_mode_32": 0}, 0),
        ({"float_round_mode_32": 3}, 2),
        ({"float_round_mode_32": 2}, 2),
    ],
)
def test_the_descriptor_sets_the_float_mode(directives, want):
    assert set(stored("v_mov_b32 v2, 11\nv_mul_f32 v2, 0x3e800000, v2", **directives)) == {want}


def test_output_modifiers_need_flushing_and_no_ieee_mode():
    body = "v_cvt_f32_u32 v2, v0\nv_add_f32_e64 v2, v2, 1.0 mul:4"
    assert_array_equal(stored(body, ieee_mode=0, float_denorm_mode_32=0).view("f4"), 4 * LANE + 4)
    assert_array_equal(stored(body, ieee_mode=1, float_denorm_mode_32=0).view("f4"), LANE + 1)


def test_symbols_are_read_and_written_in_place(tmp_path):
    before = "@scale = addrspace(4) externally_initialized global i32 2\n@sums = addrspace(1) global [64 x i32] zeroinitializer"
    body = """%p = getelementptr i32, ptr addrspace(1) @sums, i32 %t
    %old = load i32, ptr addrspace(1) %p
    %factor = load i32, ptr addrspace(4) @scale
    %new = mul i32 %old, %factor
    store i32 %new, ptr addrspace(1) %p"""
    binary = lw.compile(llvm("", body, before), chip="gfx942")
    (path := tmp_path / "k.hsaco").write_bytes(binary.hsaco)
    sums = LANE.copy()
    run(binary, symbols={"sums": sums})
    run(path, symbols={"sums": sums, "scale": np.array([5], np.int32)})
    assert_array_equal(sums, 10 * LANE)


@pytest.mark.parametrize(
    ("chip", "wave"), [("gfx942", 64), pytest.param("gfx1100", 32, marks=pytest.mark.slow)]
)
def test_printf(chip, wave, capfd):
    optional("triton")  # for the device libraries
    compiled(
        mlir("%a: f32", 'gpu.printf "%d has %.1f\\n", %t, %a : index, f32'),
        2.5,
        chip=chip,
        wave=wave,
        block=3,
    )
    assert capfd.readouterr().out == "0 has 2.5\n1 has 2.5\n2 has 2.5\n"


# Memory


def test_lds_accesses_with_two_addresses_and_atomics():
    body = """v_add_u32 v3, 100, v0
    ds_write2st64_b32 v1, v0, v3 offset1:1
    ds_max_rtn_i32 v4, v1, v3
    v_mov_b32 v5, 105
    ds_cmpst_rtn_b32 v6, v1, v5, v0 offset:256
    ds_read2_b32 v[8:9], v1 offset1:64
    s_waitcnt lgkmcnt(0)
    v_add3_u32 v2, v4, v8, v9"""
    assert_array_equal(stored(body, lds=512), 3 * LANE + 200 - 100 * (LANE == 5))


def test_scalar_stores_and_atomics():
    x = np.array([40, 0], np.int32)
    body = (
        "s_mov_b32 s10, 2\ns_atomic_add s10, s[4:5], 0 glc\nWAIT\ns_store_dword s10, s[4:5], 4\ns_dcache_wb"
    )
    run(assembled(body), x)
    assert x.tolist() == [42, 40]


def test_a_fault_shows_the_instruction_and_its_source_line(tmp_path):
    (source := tmp_path / "k.c").write_text("first\nsecond line\n")
    body = f'.file 1 "{source}"\n.loc 1 2 8\n{STORE} offset:4\n.loc 1 1 1'
    unit = """.section .debug_abbrev\n.byte 1, 0x11, 0, 0x10, 0x17, 0, 0, 0
    .section .debug_info\n.long 12\n.short 4\n.long 0\n.byte 8, 1\n.long 0"""
    fault = fault_of(assembled(body, after=unit), np.zeros(64, np.int32), match="out-of-bounds store")
    assert (fault.location.file, fault.location.line, fault.lane) == (str(source), 2, 63)
    assert "second line" in str(fault)
    assert "hsaco:0x" in str(fault) and f"note: in this instruction\n{STORE} offset:4" in str(fault)


def test_an_unknown_instruction_is_refused_only_if_it_can_be_reached():
    unknown = "buffer_load_format_xy v[2:3], off, s[4:7], 0\n.long 0xffffffff"
    assert_array_equal(stored(f"s_branch over\n{unknown}\nover: v_mov_b32 v2, v0"), LANE)
    with pytest.raises(
        lw.CompileError, match=r"hsaco:0x\w+: error: .*cannot run .*\nbuffer_load_format_xy v\[2:3\]"
    ):
        stored(unknown)
    with pytest.raises(lw.CompileError, match=r"no instruction of gfx942\n.long 0xffffffff"):
        stored(".long 0xffffffff")


def test_traps():
    fault_of(assembled("s_trap 2"), None, match="trapped", at="s_trap 2")


# Waits

LOADS = "global_load_dword v2, v1, s[4:5]\nglobal_load_dword v3, v1, s[4:5]\n"
AND_STORE = "global_load_dword v2, v1, s[4:5]\nglobal_store_dword v1, v0, s[6:7]\n"
MIXED = "ds_swizzle_b32 v2, v0\ns_load_dword s10, s[4:5], 0\n"
ROUNDS = "v_mov_b32 v2, 0\ns_mov_b32 s10, 1\nagain: {}\nv_mov_b32 v3, v2\nglobal_load_dword v2, v1, s[4:5]\ns_sub_u32 s10, s10, 1\ns_cbranch_scc0 again\nWAIT"
MAYBE = "global_load_dword v2, v1, s[4:5]\ns_cmp_eq_u32 s2, {}\ns_cbranch_scc1 skip\nWAIT\nskip:"
WAITS = {
    "in order": ("gfx942", LOADS + "s_waitcnt vmcnt({})", 1, 2, "v2"),
    "split counters": ("gfx1201", LOADS + "s_wait_loadcnt {}", 1, 2, "v2"),
    "the wrong counter": ("gfx1201", LOADS + "s_wait_{}cnt 0", "load", "ds", "v2"),
    "gfx9 counts stores": ("gfx942", AND_STORE + "s_waitcnt vmcnt({})", 1, 2, "v2"),
    "later chips do not": ("gfx1100", AND_STORE + "s_waitcnt vmcnt({})", 0, 1, "v2"),
    "scalar loads pass LDS": ("gfx942", MIXED + "s_waitcnt lgkmcnt({})", 0, 1, "v2"),
    "and each other": (
        "gfx942",
        "s_load_dword s11, s[4:5], 0\ns_load_dword s10, s[4:5], 0\ns_waitcnt lgkmcnt({})\nv_mov_b32 v2, s11",
        0,
        1,
        "s11",
    ),
    "overwriting": ("gfx942", LOADS + "s_waitcnt vmcnt({})\nv_mov_b32 v3, 0", 0, 1, "v3"),
    "the next round": ("gfx942", ROUNDS, "s_waitcnt vmcnt(0)", "s_nop 0", "v2"),
    "the path that runs": ("gfx942", MAYBE, 1, 0, "v2"),
    "a full counter": (
        "gfx942",
        "ds_swizzle_b32 v2, v0\n.rept {}\nds_swizzle_b32 v3, v0\n.endr",
        15,
        14,
        "v2",
    ),
}


@pytest.mark.parametrize("name", WAITS)
def test_a_load_must_be_awaited(name):
    chip, body, right, wrong, register = WAITS[name]
    x, y = np.zeros((2, 64), np.int32)
    run(assembled(f"{body.format(right)}\n{STORE}", chip, 2), x, y, chip=chip)
    early = assembled(f"{body.format(wrong)}\n{STORE}", chip, 2)
    assert fault_of(early, x, y, chip=chip, match=f"{register} is used while its load").kind == "early-use"
    run(early, x, y, chip=chip, ignore={"early-use"})


def test_a_load_to_lds_must_be_awaited():
    body = (
        "s_mov_b32 m0, 0\nglobal_load_lds_dword v1, s[4:5]\n{}\nds_read_b32 v2, v1\nWAIT\nv_not_b32 v2, v2\n"
        + STORE
    )
    x = LANE.copy()
    run(assembled(body.format("s_waitcnt vmcnt(0)"), lds=256), x)
    assert_array_equal(x, ~LANE)
    assert fault_of(assembled(body.format(""), lds=256), x, match="before any wait").kind == "early-read"


def test_a_barrier_publishes_only_what_a_wait_has_covered():
    body = "ds_write_b32 v1, v0\n{}\ns_barrier\nv_xor_b32 v3, 256, v1\nds_read_b32 v2, v3\nWAIT\n" + STORE
    x = np.zeros(128, np.int32)
    run(assembled(body.format("WAIT"), lds=512), x, block=128)
    assert_array_equal(x, np.arange(128) ^ 64)
    assert fault_of(assembled(body.format(""), lds=512), x, block=128, match="LDS race").kind == "lds-race"


# Inline assembly


def with_assembly(call, chip="gfx942", before=""):
    """`call` makes an i32 %r of %t, in the lanes from 3 on."""
    tool("llvm-mc-22")
    body = f"""%on = icmp uge i32 %t, 3
    br i1 %on, label %then, label %end
    then:
    {call}
    %p = getelementptr i32, ptr addrspace(1) %x, i32 %t
    store i32 %r, ptr addrspace(1) %p
    br label %end
    end:"""
    x = np.full(64, -1, np.int32)
    run(llvm("ptr addrspace(1) %x", body, before), x, chip=chip)
    assert x[:3].tolist() == [-1] * 3
    return x[3:]


PAIR = "\n%a = extractvalue {i32, i32} %both, 0\n%b = extractvalue {i32, i32} %both, 1\n%r = sub i32 %a, %b"
STATEMENTS = {
    "constants": ('%r = call i32 asm "v_lshl_add_u32 $0, $1, $2, ${3:n}", "=v,v,n,i"(i32 %t, i32 2, i32 5)', 4 * LANE - 5),
    "tied": ('%r = call i32 asm "v_mad_u32_u24 $0, $0, $2, $0", "=v,0,s"(i32 %t, i32 9)', 10 * LANE),
    "two results": ('%both = call {i32, i32} asm "v_readfirstlane_b32 $1, $2\\0Av_not_b32 $0, $2", "=&v,=s,v"(i32 %t)' + PAIR, ~LANE - 3),
    "fixed registers": ('%r = call i32 asm "v_mov_b32 v0, v7\\0Av_add_u32 v3, v0, v7", "={v3},{v7},~{v0}"(i32 %t)', 2 * LANE),
    "a lane mask": ('%odd = trunc i32 %t to i1\n%r = call i32 asm "v_cndmask_b32 $0, 7, $1, $2", "=v,v,s"(i32 %t, i1 %odd)', np.where(LANE % 2, LANE, 7)),
    "exec": ('%r = call i32 asm "s_bcnt1_i32_b64 $0, exec", "=s,~{scc}"()', 61 + 0 * LANE),
    "a loop": ('%r = call i32 asm "s_mov_b32 s9, 2\\0Aagain${:uid}: v_add_u32 $0, $0, $0\\0As_sub_u32 s9, s9, 1\\0As_cbranch_scc0 again${:uid}", "=v,0,~{s9},~{scc}"(i32 %t)', 8 * LANE),
    "an if": ('%r = call i32 asm "s_mov_b64 s[8:9], exec\\0Av_cmpx_lt_u32 vcc, 9, $0\\0Av_mov_b32 $0, 0\\0As_mov_b64 exec, s[8:9]", "=v,0,~{s[8:9]},~{vcc}"(i32 %t)', LANE * (LANE <= 9)),
    "two statements": ('call void asm sideeffect "s_mov_b32 m0, $0", "s"(i32 6)\n%r = call i32 asm sideeffect "v_add_u32 $0, m0, $1", "=v,v"(i32 %t)', LANE + 6),
}  # fmt: skip


@pytest.mark.parametrize("name", STATEMENTS)
def test_inline_assembly(name):
    call, want = STATEMENTS[name]
    assert_array_equal(with_assembly(call), want[3:])


@pytest.mark.parametrize("chip", ["gfx942", "gfx1201"])
def test_inline_assembly_on_halves(chip):
    call = '%h = uitofp i32 %t to half\n%s = call half asm "v_mul_f16 $0, $1, $1", "=v,v"(half %h)\n%r = fptoui half %s to i32'
    assert_array_equal(with_assembly(call, chip), (LANE[3:] ** 2).astype("f2"))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("v_frobnicate $0", "cannot assemble 'v_frobnicate v0'"),
        ("v_mov_b32 $0, v40", "reads a register that is no operand"),
        ("s_mov_b64 exec, 1", "EXEC ends as it began"),
        ("v_mov_b32 $0, $3", "no operand 3"),
        ("s_mov_b32 s0, elsewhere", "names a symbol"),
    ],
)
def test_inline_assembly_that_cannot_run_is_refused_at_its_line(text, problem):
    with pytest.raises(lw.CompileError, match=problem) as refusal:
        with_assembly(f'%r = call i32 asm "{text}", "=v,v"(i32 %t)')
    assert "call i32 asm" in refusal.value.location.source_line()
