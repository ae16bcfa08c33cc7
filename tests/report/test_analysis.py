import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, shared, tool
from support.browser import evaluate

import lanewise as lw
from lanewise.cli.main import main
from lanewise.hardware.chips import CHIPS
from lanewise.report.occupancy import occupancy

EXAMPLE = ROOT / "examples" / "fp8_gemm.mlir"
ONE_WAVE = '"amdgpu-flat-work-group-size"="1,64"'


def column_reader(padding):
    @lw.kernel(block=64)
    def columns(x: lw.Array[lw.f32, 2], out: lw.Array[lw.f32, 2]):
        tile, i = lw.lds((64, 64 + padding), lw.f32), lw.thread_id.x
        for row in range(64):
            tile[row, i] = x[row, i]  # by rows
        lw.barrier()
        for column in range(64):
            out[i, column] = tile[i, column]  # by columns

    return columns


def line_with(report, text):
    (facts,) = json.loads(report.json())["kernels"].values()
    return next(line for line in facts["lines"] if text in line["source"])


@pytest.mark.parametrize(("chip", "banks"), [("gfx942", 32), ("gfx950", 64), ("gfx1100", 32)])
def test_a_column_read_conflicts_until_the_rows_are_padded(chip, banks):
    x = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    plain, padded = (lw.analyze(column_reader(n), x, np.empty_like(x), chip=chip, grid=1) for n in (0, 1))
    rows, columns = line_with(plain, "by rows"), line_with(plain, "by columns")
    assert rows["lds_cycles"] == rows["ideal_lds_cycles"] == 64 * 64 // banks
    assert columns["lds_cycles"] == banks * columns["ideal_lds_cycles"] == 64 * 64
    assert line_with(padded, "by columns")["lds_cycles"] == columns["ideal_lds_cycles"]
    # A row of 256 bytes is two lines of 128; a column touches a line for each of its 64 elements.
    assert (rows["transactions"], columns["transactions"], columns["ideal_transactions"]) == (
        128,
        64 * 64,
        128,
    )
    assert f"({banks}x)" in str(plain)


def llc_occupancies(llvm_ir, chip, wave):
    command = [
        tool("llc-22"),
        "-O3",
        "-mtriple=amdgcn-amd-amdhsa",
        f"-mcpu={chip}",
        f"-mattr=+wavefrontsize{wave}",
    ]
    assembly = subprocess.run(command, input=llvm_ir, capture_output=True, text=True, check=True).stdout
    names = ("NumVGPRsForWavesPerEU", "NumSGPRsForWavesPerEU", "Occupancy")
    return list(zip(*(map(int, re.findall(rf"; {name}: (\d+)", assembly)) for name in names)))


@pytest.mark.parametrize(
    ("name", "wave"),
    [
        ("gfx908", 64),
        ("gfx942", 64),
        ("gfx950", 64),
        ("gfx1030", 32),
        ("gfx1100", 64),
        ("gfx1201", 32),
        ("gfx1250", 32),
    ],
)
def test_the_occupancy_model_is_llcs_on_random_resources(name, wave):
    rng, chip, cases, text = np.random.default_rng(wave), CHIPS[name], [], ""
    for n in range(120):
        lds, most = int(chip.lds_bytes * rng.random() ** 4) + 1, int(rng.integers(1, 1025))
        lds += -lds % chip.lds.granule  # which llc leaves out
        least, vgpr = rng.choice([1, most]), int(rng.integers(1, 24 if n % 3 else 64 if most > 256 else 256))
        cases.append((lds, (least, most)))
        text += f"""@lds{n} = addrspace(3) global [{lds} x i8] poison
        define amdgpu_kernel void @k{n}() "amdgpu-flat-work-group-size"="{least},{most}" {{
          call void asm sideeffect "", "~{{v{vgpr}}},~{{s{rng.integers(20, 100)}}}"()
          store volatile i8 0, ptr addrspace(3) @lds{n}\n ret void }}\n"""
    found = llc_occupancies(text, name, wave)
    ours = [occupancy(chip, wave, vgprs, sgprs, *case).waves for (vgprs, sgprs, _), case in zip(found, cases)]
    assert ours == [waves for _, _, waves in found]
    assert len(set(ours)) > 3


def test_occupancy_is_llcs_on_the_shared_kernels():
    folder = shared("conformance/kernels")
    listed = [line.split("\t")[:2] for line in (folder / "SOURCES.tsv").read_text().splitlines()[1:]]
    kernels = [(folder / file, chip) for file, chip in listed]
    kernels += [
        (path, "gfx1100" if "wmma" in path.name else "gfx942") for path in shared("kernels").glob("*.mlir")
    ]
    for path, chip in kernels:
        report, binary = lw.analyze(path, chip=chip), lw.compile(path, chip=chip)
        expected = [waves for _, _, waves in llc_occupancies(binary.llvm_ir, chip, binary.wave)]
        assert [kernel.occupancy.waves for kernel in report.kernels.values()] == expected, path.name
        assert {name: kernel.resources for name, kernel in report.kernels.items()} == binary.kernels


@pytest.mark.parametrize(
    ("chip", "blocks", "block_bytes", "waves"),
    [("gfx942", 42, 512, 3), ("gfx950", 25, 1280, 5), ("gfx1100", 42, 1024, 6), ("gfx1250", 40, 2048, 8)],
)
def test_one_byte_more_takes_a_whole_block_of_lds(chip, blocks, block_bytes, waves):
    """The manuals give the blocks' sizes: CDNA3 and CDNA4 in 3.6.5, RDNA3 in 3.3.4."""
    full, over = (
        occupancy(CHIPS[chip], CHIPS[chip].wave, 8, 16, blocks * block_bytes + more, (256, 256)).waves
        for more in (0, 1)
    )
    assert full == waves > over


def test_what_limits_occupancy_is_named():
    roomy, tight = (lw.analyze(EXAMPLE, chip="gfx942", lds_bytes=n).kernels["fp8_gemm"] for n in (0, 23552))
    assert (roomy.occupancy.waves, roomy.occupancy.limited_by) == (65536 // 9216, ["LDS"])
    assert tight.occupancy.waves == 2
    with pytest.raises(lw.Error, match="room for 0 to 56320"):
        lw.analyze(EXAMPLE, chip="gfx942", lds_bytes=60000)


def facts_of(tmp_path, text, name="k.ll", *args, **options):
    (path := tmp_path / name).write_text(text)
    return json.loads(lw.analyze(path, *args, **{"chip": "gfx942"} | options).json())


@pytest.mark.parametrize(
    ("chip", "attribute", "body", "limits"),
    [
        ("gfx942", f'{ONE_WAVE} "amdgpu-waves-per-eu"="2,2"', "", ["register padding"]),
        ("gfx942", f'{ONE_WAVE} "amdgpu-waves-per-eu"="3,3"', "call void %f()", None),
        ("gfx1100", '"amdgpu-flat-work-group-size"="320,320"', "", ["workgroup size"]),
    ],
)
def test_occupancy_follows_a_kernels_attributes(tmp_path, chip, attribute, body, limits):
    text = f"define amdgpu_kernel void @k(ptr %f) {attribute} {{\n{body}\nret void\n}}"
    facts = facts_of(tmp_path, text, chip=chip)["kernels"]["k"]
    if limits:
        assert facts["occupancy"] == llc_occupancies(text, chip, CHIPS[chip].wave)[0][2]
        assert facts["occupancy_limited_by"] == limits
    else:  # Here llc prints a formula for each figure.
        assert facts["occupancy"] == 3


def test_occupancy_follows_a_workgroup_size_that_is_passed_through(tmp_path):
    name, sizes = '"amdgpu-flat-work-group-size"', '"320,320"'
    attributes = f"gpu.kernel, rocdl.kernel, passthrough = [[{name}, {sizes}]]"
    text = f"gpu.module @m {{ llvm.func @k() attributes {{{attributes}}} {{ llvm.return }} }}"
    expected = llc_occupancies(f"define amdgpu_kernel void @k() {name}={sizes} {{ ret void }}", "gfx1100", 32)
    assert facts_of(tmp_path, text, "k.mlir", chip="gfx1100")["kernels"]["k"]["occupancy"] == expected[0][2]


def test_spills_through_buffer_instructions_count_as_scratch(tmp_path):
    loads = "".join(f"%v{n} = load volatile i32, ptr addrspace(1) %p\n" for n in range(100))
    stores = "".join(f"store volatile i32 %v{n}, ptr addrspace(1) %p\n" for n in range(100))
    text = f"define amdgpu_kernel void @k(ptr addrspace(1) %p) #0 {{\n{loads}{stores}ret void\n}}\n"
    text += 'attributes #0 = { "amdgpu-flat-work-group-size"="1,64" "amdgpu-waves-per-eu"="8,8" }'
    facts = facts_of(tmp_path, text, chip="gfx90a")["kernels"]["k"]
    assert facts["instruction_mix"]["global memory"] == 200
    assert facts["instruction_mix"]["scratch"] == 2 * facts["spills"] > 0


def test_dynamic_lds_without_a_size_is_pointed_out(tmp_path):
    text = """@lds = external addrspace(3) global [0 x i8]
    define amdgpu_kernel void @k() {
      store volatile i8 0, ptr addrspace(3) @lds
      ret void }"""
    assert "--lds-bytes" in facts_of(tmp_path, text)["notes"][0]
    assert not facts_of(tmp_path, text, lds_bytes=4)["notes"]
    assert not facts_of(tmp_path, text.replace("store", "; store"))["notes"]


def test_tritons_library_counts_for_the_line_that_calls_it(tmp_path):
    text = """define amdgpu_kernel void @k(ptr addrspace(1) %p) !dbg !1 {
      store i32 1, ptr addrspace(1) %p, !dbg !4
      ret void, !dbg !3
    }
    !1 = distinct !DISubprogram(name: "k", file: !DIFile(filename: "k.py", directory: "/a"), line: 3)
    !2 = distinct !DISubprogram(name: "sum", file: !5, line: 300)
    !3 = !DILocation(line: 7, column: 9, scope: !1)
    !4 = !DILocation(line: 314, column: 12, scope: !2, inlinedAt: !3)
    !5 = !DIFile(filename: "standard.py", directory: "/lib/triton/language")"""
    lines = facts_of(tmp_path, text, "k.ll", np.zeros(1, np.int32), grid=1, block=1)["kernels"]["k"]["lines"]
    assert {line["file"] for line in lines} == {"/a/k.py"}
    assert [line["line"] for line in lines if line["transactions"]] == [7]


@pytest.mark.parametrize("name", ["/k.mlir", "\udce9.mlir", "a\n\tv_nop\n.mlir"], ids=ascii)
def test_the_spelling_of_a_files_name_changes_no_count(tmp_path, name):
    def counts(path):
        with open(path, "w") as file:
            file.write(EXAMPLE.read_text())
        a, c = np.zeros((64, 64), lw.f8e4m3fnuz.numpy), np.zeros((64, 64), np.float32)
        facts = json.loads(lw.analyze(path, 1.0, a, a, c, chip="gfx942", grid=1).json())
        return [line | {"file": None} for line in facts["kernels"]["fp8_gemm"]["lines"]]

    assert counts(f"{tmp_path}/{name}") == counts(tmp_path / "plain.mlir")


def test_doctor_says_why_llvm_does_not_load(tmp_path):
    (tmp_path / "llvmlite.py").write_text("raise OSError('its library is damaged')")
    command = [sys.executable, "-c", "from lanewise.cli.main import main; exit(main(['doctor']))"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (1, "")
    assert "LLVM   missing  OSError: its library is damaged\n" in done.stdout


def test_the_command_counts_a_launch_and_changes_no_file(tmp_path, capfd):
    np.save(tmp_path / "a.npy", np.full((128, 64), 0x40, np.uint8))
    np.save(tmp_path / "c.npy", np.zeros((128, 128), np.float32))
    a, c = f"{tmp_path}/a.npy:float8_e4m3fnuz", str(tmp_path / "c.npy")
    assert main(["report", str(EXAMPLE), "--chip", "gfx942", "--json", "--grid", "2,2", "1.0", a, a, c]) == 0
    facts = json.loads(capfd.readouterr().out)["kernels"]["fp8_gemm"]
    assert list(facts["matrix_instructions"].values()) == [128 * 128 * 64 // (32 * 32 * 16)]
    assembly = lw.compile(EXAMPLE, chip="gfx942").asm
    assert facts["instruction_mix"]["matrix"] == assembly.count("\tv_mfma")
    assert sum(facts["instruction_mix"].values()) == len(re.findall(r"(?m)^\t[a-z]", assembly))
    assert not np.load(c).any()


def test_the_page_links_source_to_isa_and_keeps_text_as_text(tmp_path):
    attack = "</td><script>document.title = 'run'</script>"
    text = (
        EXAMPLE.read_text()
        .replace("@fp8_gemm", f'@"{attack}"')
        .replace("blgp = none :", f"blgp = none // {attack}\n :")
    )
    (source := tmp_path / "<b>.mlir").write_text(text)
    assert main(["report", str(source), "--chip", "gfx942", "--html", str(tmp_path / "out.html")]) == 0
    document = (tmp_path / "out.html").read_text()
    script = """
        const row = all(".source tr").find(row => row.textContent.includes("amdgpu.mfma"));
        hover(row.lastChild);
        return [document.title, all("h1")[0].textContent, row.lastChild.textContent, all("b").length,
                all(".isa .picked").map(each => each.lastChild.textContent.trim())];"""
    title, heading, line, bold, picked = evaluate(document, script, tmp_path)
    assert (title, heading, bold) == (f"{attack} on gfx942", f"{attack} on gfx942, wave64", 0)
    assert line.endswith(attack)
    assert sum(each.startswith("v_mfma") for each in picked) == 4
    assert not re.search(r"(src|href)=|url\(", document)
