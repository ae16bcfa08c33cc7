"""Asks LLVM whether it can compile each of many modules: `python llvm_selects.py < cases.json`.

The input is a list of [chip, wave, LLVM IR], and the output a list with the assembly of each, or null.
LLVM aborts on what it cannot select, so each case runs in a process of its own.
"""

import json
import os
import sys
from functools import cache

import llvmlite.binding as llvm


@cache
def machine(chip, wave):
    target = llvm.Target.from_triple("amdgcn-amd-amdhsa")
    made = target.create_target_machine(chip, f"+wavefrontsize{wave}", reloc="pic", codemodel="default")
    made.emit_assembly(llvm.parse_assembly("define amdgpu_kernel void @warm() { ret void }"))
    return made


def assembly(chip, wave, ir):
    warm, (reader, writer) = machine(chip, wave), os.pipe()
    if (child := os.fork()) == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        try:
            module = llvm.parse_assembly(ir)
            module.verify()
            with open(writer, "w") as pipe:
                pipe.write(warm.emit_assembly(module))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    return text or None


if __name__ == "__main__":
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    json.dump([assembly(*case) for case in json.load(sys.stdin)], sys.stdout)
