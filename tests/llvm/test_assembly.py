"""Compiling inline assembly: waits, barriers and nops by themselves, and the rest with llvm-mc."""

import re

import numpy as np
import pytest
from support import piped, tool
from support.harness import llvm, run

import lanewise as lw
from lanewise.machine_code import assembler

STORE = "%at = getelementptr i32, ptr addrspace(1) %out, i32 %t\nstore i32 %y, ptr addrspace(1) %at"


@pytest.fixture
def no_assembler(monkeypatch):
    monkeypatch.setattr(assembler, "assemblers", list)


def encodings(text, chip):
    listing = piped("llvm-mc-22", text, "-triple=amdgcn-amd-amdhsa", f"-mcpu={chip}", "-show-encoding")
    return b"".join(
        bytes.fromhex(found.replace("0x", "").replace(",", ""))
        for found in re.findall(r"encoding: \[(.*)\]", listing)
    )


@pytest.mark.parametrize(
    ("chip", "text"),
    [
        ("gfx942", "s_waitcnt vmcnt(37) & lgkmcnt(3) ; a comment"),
        ("gfx942", "S_WAITCNT expcnt(1), lgkmcnt(0)\n\ts_barrier\n\n s_nop 0x7"),
        ("gfx90a", "s_waitcnt 0xc07f"),
        ("gfx950", "s_setprio 3\ns_sleep 9"),
        ("gfx1030", "s_waitcnt lgkmcnt(40)"),
        ("gfx1100", "s_waitcnt vmcnt(5) lgkmcnt(1)"),
        ("gfx1201", "s_wait_loadcnt_dscnt 0x302"),
        ("gfx1201", "s_wait_kmcnt 0"),
        ("gfx1201", "s_barrier_signal -1\ns_barrier_wait -1"),
    ],
)
def test_the_code_holds_what_llvms_assembler_makes_of_the_text(chip, text, no_assembler):
    quoted = text.replace("\n", r"\0A")
    kernel = llvm(
        "ptr addrspace(1) %out",
        f'%y = call i32 asm sideeffect "{quoted}", "=v,0,~{{memory}}"(i32 %t)\n{STORE}',
    )
    code = lw.compile(kernel, chip=chip).hsaco
    for line in filter(str.strip, text.split("\n")):
        assert encodings(line, chip) in code
    run(kernel, out := np.zeros(64, "i4"), chip=chip)
    assert out.tolist() == list(range(64))


def test_a_constant_operand_is_put_in(no_assembler):
    kernel = llvm(
        "ptr addrspace(1) %out", f'%y = call i32 asm "s_waitcnt vmcnt($1)", "=v,n,0"(i32 11, i32 %t)\n{STORE}'
    )
    assert "s_waitcnt vmcnt(11)" in lw.compile(kernel, chip="gfx942").asm


def test_a_wait_for_stores_is_compiled_to_at_least_that(no_assembler):
    body = f'%y = add i32 %t, 1\n{STORE}\ncall void asm sideeffect "s_waitcnt_vscnt null, 0x0", ""()'
    assert re.search(
        r"(?s)global_store.*s_waitcnt_vscnt null, 0x0",
        lw.compile(llvm("ptr addrspace(1) %out", body), chip="gfx1100").asm,
    )


@pytest.mark.parametrize(
    ("chip", "text"),
    [("gfx942", "s_waitcnt lgkmcnt(16)"), ("gfx942", "s_wait_dscnt 0"), ("gfx1100", "s_nop x y")],
)
def test_what_no_assembler_would_take_is_refused_at_its_line(chip, text):
    with pytest.raises(lw.CompileError, match=r"kernel.ll:8:1: error"):
        lw.compile(llvm("", f'call void asm sideeffect "{text}", ""()'), chip=chip)


def adding(instruction):
    first = '%x = call i32 asm "v_mov_b32 $0, $1", "=v,v"(i32 %t)'
    return llvm(
        "ptr addrspace(1) %out",
        f'{first}\n%y = call i32 asm "s_nop 1\\0A{instruction} $0, $1, $1", "=v,v"(i32 %x)\n{STORE}',
    )


@pytest.mark.parametrize(
    ("chip", "wave", "instruction"),
    [("gfx942", 64, "v_add_u32"), ("gfx1100", 64, "v_add_nc_u32"), ("gfx1201", 32, "v_add_nc_u32")],
)
def test_other_assembly_goes_through_llvm_mc(chip, wave, instruction):
    tool("llvm-mc-22")
    binary = lw.compile(adding(instruction), chip=chip, wave=wave, line_tables=True)
    assert binary.kernels["k"].wave == wave
    lw.simulate(binary, out := np.zeros(64, "i4"), grid=1, block=64)
    assert out.tolist() == list(range(0, 128, 2))


@pytest.mark.parametrize(
    ("instruction", "message"),
    [("v_add_nc_u32", "cannot assemble 'v_add_nc_u32 v.*: .*instruction"), (".incbin", "is not allowed")],
)
def test_a_refused_instruction_is_shown_at_its_statement(instruction, message):
    tool("llvm-mc-22")
    with pytest.raises(lw.CompileError, match=f"kernel.ll:9:6: error: .*{message}"):
        lw.compile(adding(instruction), chip="gfx942")


def test_without_llvm_mc_the_error_says_how_to_get_it(no_assembler):
    with pytest.raises(
        lw.CompileError, match="(?s)kernel.ll:8:6: error: .*needs llvm-mc.*apt install llvm-22"
    ):
        lw.compile(adding("v_add_u32"), chip="gfx942", cache=False)
