"""Every rocdl op on every chip: the chip check accepts it exactly where LLVM can select it.

Accepted ops compile together in one module. Each refused one needs a process, so the quick tests try only a seeded
few of them, and one chip of each family.
"""

import json
import random
import subprocess
import sys
from functools import cache

import pytest
from support import ROOT, tool
from support.samples.rocdl import samples

import lanewise as lw
from lanewise.dialects.rocdl.ops import signature_of
from lanewise.hardware.chips import CHIPS
from lanewise.llvmir.writer import write_llvm
from lanewise.passes.check.instructions import check_instructions
from lanewise.target import make_target


def targets(kind):
    """One chip of each kind, in each wave size."""
    return [
        (chip.name, wave)
        for chip in {kind(chip): chip for chip in CHIPS.values()}.values()
        for wave in chip.waves
    ]


def slow(cases):
    return [pytest.param(*case, marks=pytest.mark.slow) for case in cases]


QUICK = targets(lambda chip: chip.family[:5])

# On gfx1250 LLVM takes an LDS address for a global one here, which makes a buffer of the wrong memory.
# Without clusters, it takes a position in one to be poison.
SELECTED_IN_ERROR = [
    ("make.buffer.rsrc", {"base": "p3", "res": "p8"}),
    *((f"cluster.workgroup.id.{axis}", {}) for axis in "xyz"),
]

parsed = cache(lw.parse)


@cache
def verdicts(chip, wave):
    accepted, refused = [], []
    for sample in samples():
        if not signature_of(sample[0]).in_llvm:  # LLVM takes a call of these for one of an outside function.
            continue
        try:
            check_instructions(parsed(sample[2]), make_target(chip, wave))
            accepted.append(sample)
        except lw.CompileError:
            refused.append(sample)
    return accepted, refused


def assemblies(chip, wave, texts):
    cases = json.dumps([[chip, wave, write_llvm(parsed(text))] for text in texts])
    command = [sys.executable, ROOT / "tests/support/llvm_selects.py"]
    return json.loads(subprocess.run(command, input=cases, capture_output=True, text=True, check=True).stdout)


def assembles(chip, wave, assembly):
    """LLVM's selector picks a few instructions on chips that lack them. Its assembler knows better."""
    command = [
        tool("llvm-mc-22"),
        "-triple=amdgcn-amd-amdhsa",
        f"-mcpu={chip}",
        f"-mattr=+wavefrontsize{wave}",
    ]
    code = "".join(line for line in assembly.splitlines(True) if line.startswith(("\tv_", "\ts_", "\tds_")))
    return subprocess.run(command, input=code, capture_output=True, text=True).returncode == 0


@pytest.mark.parametrize(
    ("chip", "wave"), QUICK + slow(each for each in targets(lambda chip: chip.name) if each not in QUICK)
)
def test_llvm_selects_what_the_check_accepts(chip, wave):
    accepted, _ = verdicts(chip, wave)
    assert len(accepted) > 90
    if not assemblies(chip, wave, ["".join(text for _, _, text in accepted)])[0]:
        each = assemblies(chip, wave, [text for _, _, text in accepted])
        pytest.fail(f"LLVM cannot select {[sample[:2] for sample, code in zip(accepted, each) if not code]}")


@pytest.mark.parametrize(
    ("chip", "wave", "count"),
    [(*each, 15) for each in QUICK] + slow((*each, None) for each in targets(lambda chip: chip.has)),
)
def test_llvm_has_no_instruction_for_what_the_check_refuses(chip, wave, count):
    refused = [sample for sample in verdicts(chip, wave)[1] if sample[:2] not in SELECTED_IN_ERROR]
    tried = random.Random(f"{chip} {wave}").sample(refused, count or len(refused))
    each = assemblies(chip, wave, [text for _, _, text in tried])
    assert [sample[:2] for sample, code in zip(tried, each) if code and assembles(chip, wave, code)] == []
