import re
import subprocess

import pytest
from support import tool

import lanewise as lw
from lanewise.cli.main import main
from lanewise.hardware.chips import CHIPS, Feature, chips_with, spell_chips
from lanewise.hardware.intrinsics import needs_of_intrinsic
from lanewise.hardware.matrix_forms import forms
from lanewise.target import chipset_option, make_target

# Three kernels that hold on to this many registers, for LLVM to say how many waves then fit.
VGPRS = (41, 100, 170)
KERNELS = "".join(
    f'define amdgpu_kernel void @k{count}() "amdgpu-flat-work-group-size"="1,64" '
    f'{{ call void asm sideeffect "", "~{{v{count - 1}}}"()\n ret void }}\n'
    for count in VGPRS
)


def llc(chip, text, *flags):
    command = [tool("llc-22"), "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={chip}", *flags]
    return subprocess.run(command, input=text.encode(), capture_output=True)


@pytest.mark.parametrize("chip", CHIPS.values(), ids=str)
def test_a_row_agrees_with_llvm(chip):
    assembly, registers = llc(chip, KERNELS).stdout.decode(), chip.registers
    granules = [-(-count // registers.granule) for count in VGPRS]
    waves = [min(registers.waves, registers.file // registers.granule // count) for count in granules]
    assert list(map(int, re.findall(r"; Occupancy: (\d+)", assembly))) == waves
    assert re.search(r"wavefront_size: (\d+)", assembly)[1] == str(chip.wave)
    assert llc(chip, KERNELS, "-filetype=obj").stdout[0x30] == chip.elf_machine
    too_much = """@lds = addrspace(3) global [1000000 x i8] poison
        define amdgpu_kernel void @k() { store volatile i8 0, ptr addrspace(3) @lds\n ret void }"""
    assert f"exceeds limit ({chip.lds_bytes})" in llc(chip, too_much).stderr.decode()


@pytest.mark.parametrize("chip", CHIPS.values(), ids=str)
def test_a_family_is_only_a_name(chip):
    renamed = chip._replace(name=f"{chip}0", family="new")
    assert [form.rounding for form in forms(renamed, chip.wave)] == [
        form.rounding for form in forms(chip, chip.wave)
    ]


# Intrinsics whose features no op's sweep covers, each as its name, result and arguments.
INTRINSICS = """
    cvt.f16.fp8 half i32,i32 0
    cvt.f32.fp8.e5m3 float i32,i32 0
    bitop3 i32 i32,i32,i32,i32 7
    sat.pk4.i4.i8 i16 i32
    fma.legacy float float,float,float
    permlane.xor i32 i32,i32,i32
    s.sendmsg.rtn i32 i32 128"""


@pytest.mark.slow
@pytest.mark.parametrize("chip", {chip.has: chip for chip in CHIPS.values()}.values(), ids=str)
def test_llvm_selects_an_intrinsic_where_the_chip_has_its_feature(chip):
    for line in INTRINSICS.strip("\n").splitlines():
        name, result, arguments = line.lstrip().split(" ", 2)
        pairs = [(each, f"%a{n}") for n, each in enumerate(filter(None, arguments.split(",")))]
        loaded = [(type, value) for type, value in pairs if not re.search(r" \d+$", type)]
        loads = "".join(f"{value} = load volatile {type}, ptr addrspace(1) %p\n" for type, value in loaded)
        given = ", ".join(" ".join(pair) if pair in loaded else pair[0] for pair in pairs)
        text = f"""define amdgpu_kernel void @k(ptr addrspace(1) %p) {{
            {loads} %r = call {result} @llvm.amdgcn.{name}({given})
            store {result} %r, ptr addrspace(1) %p
            ret void }}"""
        selected = llc(chip, text, "-filetype=obj").returncode == 0
        assert selected == (needs_of_intrinsic(name) in chip.has), name


def test_a_target_takes_the_chips_default_wave():
    assert (make_target("gfx942").wave, make_target("gfx1100").wave, make_target("gfx1100", 64).wave) == (
        64,
        32,
        64,
    )


@pytest.mark.parametrize(
    ("chip", "wave", "message"),
    [
        ("gfx941", None, "did you mean gfx942"),
        ("MI300X", None, "MI300X is gfx942"),
        ("", None, "unknown chip ''"),
        (None, None, "unknown chip None"),
        ("gfx942", 32, "its wave size is 64"),
        ("gfx1250", 64, "its wave size is 32"),
    ],
)
def test_a_bad_target_says_what_would_work(chip, wave, message):
    with pytest.raises(lw.Error, match=message):
        make_target(chip, wave)


@pytest.mark.parametrize(
    ("name", "has", "lacks"),
    [
        ("gfx803", Feature.DPP_WAVE, Feature.RAW_BUFFERS),
        ("gfx902", Feature.RAW_BUFFERS, Feature.MFMA),
        ("gfx1010", Feature.WAITCNT_GFX10, Feature.MFMA),
        ("gfx1037", Feature.DPP8, Feature.WMMA),
        ("gfx1252", Feature.WMMA_WIDE_K, Feature.WMMA_SPREAD),
    ],
)
def test_a_pass_takes_chips_that_have_no_row(name, has, lacks):
    chip = chipset_option(name)
    assert (chip.name, has in chip.has, lacks in chip.has) == (name, True, False)


def test_a_pass_refuses_what_is_no_chip_name():
    with pytest.raises(lw.Error, match="not a chipset name"):
        chipset_option("sm_90")


def test_a_whole_series_has_one_name():
    assert spell_chips(chips_with(Feature.FP8)) == "gfx942, gfx950, gfx120x, gfx125x"
    assert spell_chips([CHIPS["gfx1100"], CHIPS["gfx1101"]]) == "gfx1100, gfx1101"


def test_the_command_lists_every_chip(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    assert main(["chips"]) == 0
    text = capsys.readouterr().out
    assert re.findall(r"^gfx\w+", text, re.M) == list(CHIPS)
    assert re.search(r"gfx950 +CDNA4 +64 +160 KiB +MFMA, SMFMAC, scaled +OCP", text)
