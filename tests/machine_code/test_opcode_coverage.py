"""Which opcodes lift: all that compute kernels use, and none with an error of our own."""

import re
from functools import cache

import pytest
from support import shared
from support.disassembly import sweep

import lanewise as lw
from lanewise.hardware.chips import CHIPS
from lanewise.ir.diagnostics import UNKNOWN
from lanewise.machine_code.decoder import EXEC, decoder_for
from lanewise.machine_code.encodings import encodings
from lanewise.machine_code.opcodes import opcodes
from lanewise.simulator.frontends.isa.calls import Linker
from lanewise.simulator.frontends.isa.lifter import Lifter
from lanewise.simulator.frontends.isa.masks import ALL_LANES
from lanewise.simulator.graph.nodes import const
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.state import Mode
from lanewise.target import Target

FAMILIES = {chip.family: chip.name for chip in reversed(CHIPS.values())}
# As docs/machine-code.md lists them. LLVM decodes RDNA4's WMMAs for gfx1250 too, which lacks them.
REFUSED = re.compile(
    "image_|tbuffer_|exp|lds_|.*_format_|.*(fcmpswap|cmpswap_f|ordered|_block|_src2_|_ld_scale|legacy_f32)"
    "|ds_(bvh|cmpst.*_f|condxchg|direct|gws|mskor|param|rsub|wrap|.*_gs_reg)|tensor_s(ave|top)"
    "|s_(add_pc|alloc|cbranch_(._fork|join)|endpgm_|movrelsd|rfe|scratch|sendmsghalt|setkill|subvector)"
    "|v_(interp|cube|m?qsad|mullit|screen|swaprel|cvt_sr_pk_b?f16|perm_pk16|permlane_idx|sat_pk4)"
    "|v_(wmma_.*16x16x(16|32_iu4)|swmmac_.*16x16x(32|64_iu4))"
)


class Anywhere:
    has_apertures = False

    def lds(self):
        return const(0, 4)

    private = lds

    def code_address(self, offset):
        return const(offset, 8)

    def argument(self, address, size):
        return None


def refusal_of(decoded, chip):
    end = decoder_for(chip, chip.wave).decode(bytes.fromhex("000080bf"))._replace(name="s_endpgm")
    b = Builder(Target(chip, chip.wave), Mode(chip.wave))
    try:
        stretches = Linker(lambda address: end if address else decoded).link(0)
        lifter = Lifter(b, Anywhere(), stretches, lambda _: UNKNOWN)
        lifter.lift(lambda m: m.registers.put(EXEC, m.registers.bits(ALL_LANES)))
    except lw.CompileError as error:
        return error.message


@cache
def refusals(name):
    """By mnemonic, why a plain encoding of it does not lift, or None."""
    chip, found = CHIPS[name], {}
    for kind, opcode in opcodes(chip.family):
        encoding = encodings(chip.family)[kind]
        fields = {
            field: number // encoding.register_step(field) + 256 * (encoding.fields[field].width == 9)
            for field, number in sweep.MARKS.items()
            if field in encoding.fields
            and (field != "sdst" or "sdst" in opcodes(chip.family)[kind, opcode][1])
        }
        word = sweep.with_fields(sweep.blank_words(encoding, chip.family, opcode)[0], encoding, fields)
        decoded = decoder_for(chip, chip.wave).decode(word.to_bytes(24, "little"))
        own = (decoded.partner if kind.endswith(" y") else decoded).name
        found[own] = found.get(own) or refusal_of(decoded, chip)
    return found


@pytest.mark.slow
@pytest.mark.parametrize("chip", FAMILIES.values())
def test_all_but_the_documented_instructions_lift(chip):
    refused = {name: reason for name, reason in refusals(chip).items() if reason and not REFUSED.match(name)}
    assert refused.keys() <= {"s_barrier_signal_isfirst"}  # which takes only a constant
    assert not [reason for reason in refusals(chip).values() if reason and "internal error" in reason]


def test_every_opcode_in_use_lifts():
    rows = [line.split("\t") for line in shared("hardware/opcodes-in-use.tsv").read_text().splitlines()[1:]]
    assert {(chip, name): reason for chip, name, *_ in rows if (reason := refusals(chip)[name])} == {}
