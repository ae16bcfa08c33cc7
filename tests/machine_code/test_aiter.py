"""AITER's hand-written code objects, from $AITER_HSA: a seeded sample, or all 2,501 with $ALL_OF_AITER set."""

import os
import random
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import missing, tool
from support.disassembly import disagreements
from support.harness import fault_of

from lanewise.ir.garbage import collector_paused
from lanewise.machine_code.code_object import CodeObject
from lanewise.machine_code.decoder import decoder_for
from lanewise.machine_code.text import instruction_text
from lanewise.simulator.frontends.isa.kernel_lifter import KernelLifter
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.state import Mode
from lanewise.target import Target

pytestmark = pytest.mark.slow
ROOT = Path(os.environ.get("AITER_HSA") or missing("$AITER_HSA"))


def objects(sample):
    """Many differ only in their names. Each of the others comes with how many it stands for."""
    paths = sorted(ROOT.rglob("*.co"))
    by_code = {}
    for path in paths if os.environ.get("ALL_OF_AITER") else random.Random(0).sample(paths, sample):
        code = CodeObject(path.read_bytes(), str(path))
        [kernel], [text] = code.kernels.values(), code.code
        key = code.chip, code.image[text.start : text.stop], repr(kernel.descriptor._replace(entry=0))
        by_code.setdefault(key, []).append(path)
    for first, *others in by_code.values():
        yield CodeObject(first.read_bytes(), str(first)), 1 + len(others)


def listed(code):
    """Each distinct instruction's text and words."""
    command = [tool("llvm-objdump-22"), "-d", "--no-leading-addr", code.name]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return set(re.findall(r"\n\t([^/\n]*)// \w+: ([0-9A-F ]+)", listing))


def lift(code):
    with collector_paused():
        KernelLifter(Builder(Target(code.chip, 64), Mode(64)), code, *code.kernels.values(), True).lift()


def test_they_decode_as_objdump_does_and_lift():
    """An object is lifted if it has a form of instruction, numbers aside, that none before it had."""
    seen, forms, total, lifted = defaultdict(set), set(), 0, 0
    for code, count in objects(30):
        fresh = listed(code) - seen[code.chip]
        seen[code.chip] |= fresh
        own = {
            (code.chip, re.sub(r"(?<![a-z_\d]{2})(0x\w+|\d+)|label_\w+", "", text.strip()))
            for text, _ in fresh
        }
        if own - forms:
            lift(code)
            lifted += 1
        forms, total = forms | own, total + count
    for chip, found in seen.items():
        pairs = [
            (text.strip(), b"".join(bytes.fromhex(w)[::-1] for w in words.split())) for text, words in found
        ]
        unlabelled = [(text, data) for text, data in pairs if not re.match("s_c?branch", text)]
        assert list(disagreements(chip, 64, unlabelled, lenient=False)) == []
        for text, data in set(pairs).difference(unlabelled):  # objdump shows their targets by name.
            assert instruction_text(decoder_for(chip, 64).decode(data), chip).split()[0] == text.split()[0]
    print(
        f"{total} objects, {sum(map(len, seen.values()))} instructions, {len(forms)} forms, {lifted} lifted"
    )


@pytest.mark.parametrize(
    ("tile", "ignore", "kind", "at"),
    [(128, (), "early-read", "ds_write_b32"), (192, {"early-read"}, "lds-race", "ds_read_b64")],
)
def test_the_i8_gemms_reuse_lds_too_soon(tile, ignore, kind, at):
    """After the last round, their epilogue stores to the LDS of the main loop with no wait and no barrier."""
    m, n, k, rng = 2 * tile, 256, 512, np.random.default_rng(0)
    arrays = [
        np.zeros((m, n), ml_dtypes.bfloat16),
        *(rng.integers(-99, 99, (rows, k), "i1") for rows in (m, n)),
    ]
    args = [
        each for array in (*arrays, *(rng.random(size, "f4") for size in (m, n, n))) for each in (array, 0)
    ]
    args += [each for number in (m, n, k, k, k, 2 * n, 1) for each in (number, 0, 0, 0)]
    path = ROOT / f"gfx942/i8gemm/I8gemm_bf16_perTokenI8_BpreShuffle_{tile}x128.co"
    assert fault_of(path, *args, grid=(2, 2), block=256, ignore=ignore, match="LDS", at=at).kind == kind
