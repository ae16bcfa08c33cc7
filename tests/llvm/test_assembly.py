"""Inline assembly that only waits, meets or idles needs no assembler."""

import re

import numpy as np
import pytest
from support import piped
from support.harness import llvm, run

import lanewise as lw

STORE = "%at = getelementptr i32, ptr addrspace(1) %out, i32 %t\nstore i32 %y, ptr addrspace(1) %at"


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
def test_the_code_holds_what_llvms_assembler_makes_of_the_text(chip, text):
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


def test_a_constant_operand_is_put_in():
    kernel = llvm(
        "ptr addrspace(1) %out", f'%y = call i32 asm "s_waitcnt vmcnt($1)", "=v,n,0"(i32 11, i32 %t)\n{STORE}'
    )
    assert "s_waitcnt vmcnt(11)" in lw.compile(kernel, chip="gfx942").asm


def test_a_wait_for_stores_is_compiled_to_at_least_that():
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
