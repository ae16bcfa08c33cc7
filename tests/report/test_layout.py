import csv
import json
import re

import numpy as np
import pytest
from support.browser import evaluate

import lanewise as lw
from lanewise.cli.main import main
from lanewise.hardware.chips import CHIPS
from lanewise.hardware.matrix_forms import forms
from lanewise.report.layout_facts import formulas
from lanewise.report.layout_lanes import MOVES
from lanewise.report.page import page, tag
from lanewise.report.tables import Table, as_html

MFMA = "v_mfma_f32_16x16x16_f16"


@pytest.fixture
def command(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")

    def run(line, status=0):
        assert main(["layout", *line.split()]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def rows(text):
    return [re.split(r"\s{2,}", line) for line in text.splitlines()]


def test_a_chip_lists_only_its_own(command):
    text = command("gfx950")
    assert "v_mfma_scale_f32_32x32x64_f8f6f4" in text and "permlane32_swap" in text
    assert "xf32" not in text and "row_xmask" not in text
    assert len(json.loads(command("gfx942 --json"))["matrix"]) == 46


@pytest.mark.parametrize(
    "name",
    [MFMA.upper(), "mfma.f32.16x16x16f16", "rocdl.mfma.f32.16x16x16f16", "llvm.amdgcn.mfma.f32.16x16x16f16"],
)
def test_every_spelling_finds_the_instruction(name):
    assert lw.layout("gfx942", name).title == f"{MFMA} on gfx942, wave64"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"gfx942 {MFMA} --operand A --element 3,9", [["A[3][9]", "35", "v0[31:16]"]]),
        (
            f"gfx942 {MFMA} --operand B --lane 17 --register 1",
            [["B[6][1]", "17", "v1[15:0]"], ["B[7][1]", "17", "v1[31:16]"]],
        ),
        ("gfx90a v_mfma_f64_16x16x4f64 --element 5,2", [["D[5][2]", "18", "v[2:3]"]]),
        ("gfx90a v_mfma_f64_16x16x4f64 --lane 18 --register 3", [["D[5][2]", "18", "v[2:3]"]]),
        (
            "gfx942 v_smfmac_f32_16x16x32_f16 --dense --cbsz 1 --operand A --element 2,13",
            [["A[2][13]", "18", bits] for bits in ("v1[15:0]", "v1[31:16]")],
        ),
        (
            "gfx942 v_mfma_f32_32x32x1_2b_f32 --blgp 3 --operand B --element 0,2",
            [["B[0][2] of block 0", "18", "v0", "B[0][18] of block 0"]],
        ),
        ("gfx942 v_mfma_f64_16x16x4_f64 --blgp 4 --operand C --element 0,0", [["-C[0][0]", "0", "v[0:1]"]]),
        (
            "gfx942 v_mfma_f32_32x32x1_2b_f32 --cbsz 1 --abid 1 --operand A --element 4,0,0",
            [["A[4][0] of block 0", "36", "v0", "A[4][0] of block 1"]],
        ),
        ("gfx1100 v_wmma_f16_16x16x16_f16 --opsel 4 --element 3,1", [["D[3][1]", "17", "v1[31:16]"]]),
        (
            "gfx1100 v_wmma_f32_16x16x16_f16 --neg-hi 1 --operand A --element 2,1",
            [["-A[2][1]", n, "v0[31:16]"] for n in ("2", "18")],
        ),
        (
            "gfx1100 v_wmma_f32_16x16x16_f16 --neg 4 --neg-hi 4 --operand C --element 0,0",
            [["-abs(C[0][0])", "0", "v0"]],
        ),
        ("gfx1201 v_wmma_f32_16x16x16_f16 --wave 64 --element 4,0", [["D[4][0]", "32", "v0"]]),
        (
            "gfx942 v_smfmac_f32_16x16x32_f16 --abid 2 --operand index --element 0,1",
            [["index[0][1]", "0", "v0[19:18]"]],
        ),
        (
            "gfx950 v_mfma_f32_16x16x128_f8f6f4 --a-type f6E2M3FN --operand A --element 0,5",
            [["A[0][5]", "0", "v[0:1][35:30]"]],
        ),
        (
            "gfx950 mfma.scale.f32.16x16x128.f8f6f4 --opsel-b 3 --operand scaleB --element 2,1",
            [["scaleB[2][1]", "18", "v0[31:24]"]],
        ),
    ],
)
def test_questions(command, line, expected):
    assert rows(command(line))[1:] == expected


def test_the_inputs_of_a_result(command):
    names = [row[0] for row in rows(command("gfx942 v_mfma_f32_32x32x2_f32 --element 7,9 --inputs"))[2:]]
    assert names == ["D[7][9]", "A[7][0]", "A[7][1]", "B[0][9]", "B[1][9]", "C[7][9]"]


@pytest.mark.parametrize(
    "name",
    [MFMA, "v_smfmac_f32_16x16x32_f16", "v_smfmac_f32_16x16x32_f16 --dense", "v_mfma_f32_16x16x128_f8f6f4"],
)
def test_the_sum_of_a_result_is_the_matrix_product(command, name):
    rng = np.random.default_rng(3)
    k = int(re.search(r"16x16x(\d+)", name)[1])
    a, b, c = (rng.integers(1, 99, shape) for shape in ((16, k), (k, 16), (16, 16)))
    known = {"A": a, "B": b, "C": c, "D": c}
    if "smfmac" in name:
        kept = rng.permuted(np.broadcast_to([True, True, False, False], (16, k // 4, 4)), axis=2)
        a *= kept.reshape(a.shape)
        if "dense" not in name:
            known |= {"A": a[a != 0].reshape(16, -1), "index": np.nonzero(kept)[2].reshape(16, -1)}
    if "f8f6f4" in name:
        known["scaleA"], known["scaleB"] = rng.integers(1, 9, (2, 16, k // 32))
        a, b = a * known["scaleA"].repeat(32, axis=1), b * known["scaleB"].repeat(32, axis=1).T
    result, formula = command(f"gfx950 {name} --element 7,9 --inputs").splitlines()[0].split(" = ")
    assert (result, eval(formula, known)) == ("D[7][9]", (a @ b + c)[7, 9])


def test_a_register_holds_the_items_that_reach_into_it():
    picture = lw.layout("gfx950", "v_mfma_f32_16x16x128_f8f6f4", a_type="f6E2M3FN")
    assert [slot.col for slot in picture.held("A", lane=0, register=1)] == [5, 6, 7, 8, 9, 10]


def test_an_unused_lane_says_so(command):
    assert "Nothing is read" in command("gfx1201 v_wmma_i32_16x16x16_iu4 --wave 64 --operand A --lane 40")
    operands = json.loads(command("gfx1201 v_wmma_i32_16x16x16_iu4 --wave 64 --json"))["operands"]
    assert [operands[name]["lanes"] for name in "ABD"] == [32, 32, 64]


@pytest.mark.parametrize(
    ("chip", "names"),
    [
        ("gfx908", "CDNA cdna1 MI100 Arcturus"),
        ("gfx90a", "CDNA2 GFX90A mi200 MI210 MI250 MI250X aldebaran"),
        ("gfx942", "cdna3 gfx940 gfx941 MI300 MI300A mi300x MI325X aqua_vanjaram"),
        ("gfx950", "CDNA4 MI355X"),
        ("gfx1100", "RDNA3"),
        ("gfx1200", "rdna4"),
    ],
)
def test_a_chip_goes_by_its_other_names(chip, names):
    assert {lw.layout(name).title.split()[0] for name in names.split()} == {chip}


def test_details_are_the_calculators(command):
    facts = dict(row for row in rows(command("gfx90a v_mfma_f32_4x4x1f32 --details")) if len(row) == 2)
    keys = [
        "opcode",
        "VOP3P-MAI opcode",
        "blocks",
        "operations",
        "cycles",
        "operations a cycle on four SIMDs",
    ]
    assert [facts[key] for key in keys] == ["0x42", "0x2", "16", "512", "8", "256"]


@pytest.mark.parametrize(
    ("chip", "name", "cycles"),
    [
        # From AMD's calculator 1.3.2
        ("gfx908", "v_mfma_f32_16x16x16f16", 24),
        ("gfx908", "v_mfma_f32_32x32x2f32", 56),
        ("gfx908", "v_mfma_i32_4x4x4i8", 0),
        ("gfx90a", "v_mfma_f32_4x4x1f32", 4),
        ("gfx90a", "v_mfma_f32_32x32x8bf16_1k", 60),
        ("gfx90a", "v_mfma_f64_4x4x4f64", 0),
        ("gfx942", "v_mfma_f32_16x16x8_xf32", 12),
        ("gfx942", "v_mfma_f32_32x32x2_f32", 0),
        ("gfx942", "v_mfma_f64_16x16x4_f64", 0),
        ("gfx942", "v_mfma_f32_32x32x4_2b_bf16", 60),
        ("gfx942", "v_mfma_i32_32x32x16_i8", 28),
        ("gfx942", "v_mfma_f32_16x16x32_fp8_bf8", 12),
        ("gfx942", "v_smfmac_f32_16x16x32_f16", 8),
        ("gfx942", "v_smfmac_f32_32x32x32_bf8_fp8", 24),
        ("gfx1100", "v_wmma_f32_16x16x16_f16", 0),
        ("gfx1201", "v_wmma_i32_16x16x32_iu4", 0),
        ("gfx1201", "v_swmmac_f32_16x16x32_fp8_fp8", 0),
        # From LLVM's model of co-execution
        ("gfx950", MFMA, 12),
        ("gfx950", "v_mfma_f32_32x32x16_f16", 24),
        ("gfx950", "v_mfma_f32_32x32x64_f8f6f4", 52),
        ("gfx950", "v_mfma_f32_16x16x128_f8f6f4 --a-type f4E2M1FN", 20),
        ("gfx950", "v_mfma_f32_16x16x128_f8f6f4 --a-type f4E2M1FN --b-type f6E2M3FN", 8),
        ("gfx950", "v_smfmac_f32_16x16x64_f16", None),
        ("gfx1250", "v_wmma_f32_16x16x32_f16", None),
    ],
)
def test_cycles_open_to_other_instructions(command, chip, name, cycles):
    assert json.loads(command(f"{chip} {name} --json"))["cycles open to other vector instructions"] == cycles


def test_tables_in_each_format(command):
    ask = f"gfx942 {MFMA} --operand D --by lane --format"
    table = list(csv.reader(command(f"{ask} csv").splitlines()))[1:]
    assert table[0] == ["lane", "v0", "v1", "v2", "v3"] and table[18] == ["17", "4,1", "5,1", "6,1", "7,1"]
    assert list(csv.reader(command(f"{ask} csv --transpose").splitlines()))[1:] == list(
        map(list, zip(*table))
    )
    assert "| 17 | 4,1 | 5,1 | 6,1 | 7,1 |\n" in command(f"{ask} markdown")
    assert "|===\n| lane | v0" in command(f"{ask} asciidoc")


def test_a_wide_table_fits_the_terminal(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = command("gfx950 v_mfma_f32_16x16x32_f16 --operand A")
    assert max(map(len, text.splitlines())) <= 80 and len(re.findall(r"\d+:v\d", text)) == 16 * 32


def test_json_has_every_element(command):
    slots = json.loads(command(f"gfx942 {MFMA} --json"))["operands"]["D"]["slots"]
    lanes = np.full((16, 16), -1)
    for slot in slots:
        lanes[slot["row"], slot["col"]] = slot["lane"]
    assert (lanes == np.arange(64).reshape(4, 16).repeat(4, axis=0)).all()


@pytest.mark.parametrize("chip", ["gfx908", "gfx950", "gfx1100", "gfx1201", "gfx1250"])
def test_the_formulas_compute_the_layouts(chip):
    every = [form for wave in CHIPS[chip].waves for form in forms(CHIPS[chip], wave)]
    layouts = {layout for form in every for layout in (form.a, form.b, form.with_fields({"opsel": 1}).d)}
    layouts |= {form.a.by_dense_column() for form in every if form.row.sparse}
    for layout in layouts:
        known = dict(zip(("block", "row", "col"), np.array(list(layout.elements())).T))
        places = [layout.place(row, col, block) for block, row, col in layout.elements()]
        known |= dict(zip(("lane", "item"), np.array(places).T))
        known["register"], known["bit"] = divmod(known["item"] * layout.width, 32)
        known["index"] = known["col"] % 4
        for name, formula in formulas(layout).items():
            assert (eval(formula, dict(known)) == known[name]).all(), (layout, name)


@pytest.mark.parametrize(
    ("chip", "name", "modifiers", "first_lanes"),
    [
        ("gfx942", "row_shr:2", {}, ["old", "old", 0, 1, 2]),
        ("gfx942", "row_shr(2)", {"bound_ctrl": True}, ["zero", "zero", 0, 1, 2]),
        ("gfx942", "dpp:0x112", {"bound_ctrl": True, "bank_mask": 2}, ["old"] * 4 + [2]),
        ("gfx942", "quad_perm:[3,3,0,1]", {}, [3, 3, 0, 1, 7]),
        ("gfx942", "dpp:0x1b", {}, [3, 2, 1, 0, 7]),
        ("gfx942", "row_newbcast:9", {}, [9] * 5),
        ("gfx942", "row_bcast:15", {}, ["old"] * 16 + [15]),
        ("gfx942", "swizzle:31,0,2", {}, [2, 3, 0, 1, 6]),
        ("gfx1100", "swizzle:0x041f", {}, [1, 0, 3, 2, 5]),
        ("gfx1100", "dpp8:7,6,5,4,3,2,1,0", {}, [7, 6, 5, 4, 3]),
        ("gfx1100", "permlane64", {"wave": 64}, [32, 33]),
    ],
)
def test_which_lane_reads_which(chip, name, modifiers, first_lanes):
    result = json.loads(lw.layout(chip, name, **modifiers).json())["results"]["result"]
    assert [each["operand"] if each["lane"] is None else each["lane"] for each in result][
        : len(first_lanes)
    ] == first_lanes


@pytest.mark.parametrize("name", [name for name, move in MOVES.items() if not move.arguments])
def test_every_move_can_be_drawn(name):
    chip = next(chip for chip in CHIPS.values() if MOVES[name].needs in chip.has)
    picture = lw.layout(chip.name, name)
    assert "+15" in str(picture) and picture.html().count("<td") >= 2 * chip.wave


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("gfx9000", "unknown chip"),
        ("X", "unknown chip"),
        ("gfx942 row_mirror --dense", "no modifier dense"),
        (f"gfx1100 {MFMA}", "available on gfx908, gfx90a, gfx942, gfx950"),
        ("gfx942 v_mfma_f32_16x16x16_f17", f"did you mean {MFMA}"),
        (f"gfx942 {MFMA} --blgp 1", "no modifier blgp on gfx942"),
        ("gfx942 v_mfma_f32_16x16x4_4b_f16 --cbsz 3", "cbsz must be from 0 to 2"),
        ("gfx942 v_mfma_f32_16x16x4_4b_f16 --cbsz 1 --abid 2", "0 or 1 when cbsz is 1"),
        ("gfx950 v_mfma_f32_16x16x128_f8f6f4 --a-type f16", "f4E2M1FN"),
        (f"gfx942 {MFMA} --element 16,0", "the row must be from 0 to 15"),
        (f"gfx942 {MFMA} --element 1", "ROW,COL"),
        (f"gfx942 {MFMA} --operand E", "A, B, C or D"),
        (f"gfx942 {MFMA} --lane 64", "the lane must be from 0 to 63"),
        (f"gfx942 {MFMA} --lane 1 --json", "always hold everything"),
        ("gfx1100 wave_shl", "gfx1100 has no wave_shl"),
        ("gfx942 row_shl:0", "from 1 to 15"),
        ("gfx942 row_shl", "write row_shl:N"),
        ("gfx942 row_shl:x", "other than numbers"),
        ("gfx942 quad_perm:1,2", "4 numbers"),
        ("gfx942 dpp:0x144", "no DPP control"),
        ("gfx942 row_mirror --row-mask 16", "row_mask must be from 0 to 15"),
        ("gfx942 row_mirror --lane 1", "about a matrix instruction"),
        ("gfx942 swizzle:1 --cbsz 1", "no modifier cbsz"),
    ],
)
def test_a_bad_request_says_what_would_work(command, line, words):
    assert words in command(line, status=1)


def test_a_notebook_shows_the_page_in_a_frame():
    frame = lw.layout("gfx942", MFMA)._repr_html_()
    assert frame.startswith('<iframe srcdoc="&lt;!DOCTYPE html&gt;') and frame.count("<") == 2


MARKED = """const marked = mark => all("td." + mark).map(cell => cell.dataset.tip);
    const status = document.getElementById("status").textContent;
    return [status, marked("same"), marked("linked"), performance.getEntriesByType("resource").length];"""


def test_hovering_over_a_result_marks_its_register_and_its_inputs(command, tmp_path):
    command(f"gfx942 {MFMA} --html {tmp_path / 'out.html'}")
    script = """hover(all('[data-keys="A.0.0.0"]')[0]); hover(all('[data-keys="D.0.5.9"]')[0]);""" + MARKED
    status, same, linked, loaded = evaluate((tmp_path / "out.html").read_text(), script, tmp_path)
    assert (status, same, loaded) == ("D[5][9]: lane 25, v1", [status] * 2, 0)
    inputs = {f"A[5][{k}]" for k in range(16)} | {f"B[{k}][9]" for k in range(16)}
    assert {tip.split(":")[0] for tip in linked} == inputs


def test_hovering_over_a_lane_marks_its_readers(tmp_path):
    script = """hover(all('[data-keys="src.5"]')[0]);""" + MARKED
    status, same, _, _ = evaluate(lw.layout("gfx942", "quad_perm:1,1,0,1").html(), script, tmp_path)
    assert status == "lane 5 of src is read by 4, 5, 7"
    assert same[1:] == [f"lane {lane} of result reads lane 5 of src" for lane in (4, 5, 7)]


def test_text_stays_text_on_a_page(tmp_path):
    text = '</title>"><script>document.title = "ran"</script>'
    document = page(text, tag("p", text, title=text), as_html(Table("", [[text], [text]])))
    script = 'return [document.title, all("p")[0].title, ...all("p, th, td").map(each => each.textContent)];'
    assert evaluate(document, script, tmp_path) == [text] * 5
