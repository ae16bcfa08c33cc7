"""lanewise-opt has mlir-opt's habits."""

import subprocess
import sys
from pathlib import Path

import pytest

from lanewise.cli.opt import main

TWICE = """func.func @f(%x: i32) -> i32 {
  %a = arith.muli %x, %x : i32
  %b = arith.muli %x, %x : i32
  %c = arith.addi %a, %b : i32
  return %c : i32
}
"""
FAULTY = "func.func @g(%x: f32) {\n  // COMMENT\n  %a = arith.addi %x, %x : f32\n  return\n}\n"


@pytest.fixture
def opt(tmp_path, capfd):
    def run(text, *flags):
        (path := tmp_path / "in put.mlir").write_text(text)
        return main([str(path), *flags]), *capfd.readouterr()

    return run


@pytest.mark.parametrize(
    "flags",
    [
        ["-cse"],
        ["--cse"],
        ["--pass-pipeline=builtin.module(func.func(cse))"],
        ["-pass-pipeline", "any( cse )"],
    ],
)
def test_ways_to_name_a_pass(opt, flags):
    status, out, _ = opt(TWICE, *flags)
    assert (status, out.count("arith.muli")) == (0, 1)


def test_a_nested_pipeline_runs_only_on_its_anchor(opt):
    assert opt(TWICE, "--pass-pipeline=builtin.module(gpu.module(cse))")[1].count("arith.muli") == 2


def test_standard_input_and_an_output_file(tmp_path):
    command = [Path(sys.executable).with_name("lanewise-opt"), "-o", tmp_path / "out.mlir"]
    subprocess.run(command, input=TWICE, text=True, check=True)
    written = (tmp_path / "out.mlir").read_text()
    failed = subprocess.run(command, input=FAULTY, text=True, capture_output=True)
    assert (failed.returncode, failed.stderr[:20]) == (1, "<stdin>:3:8: error: ")
    assert "arith.addi %0, %1" in written
    assert (tmp_path / "out.mlir").read_text() == written


def test_parts_of_a_split_file_stand_alone_and_keep_their_line_numbers(opt):
    status, out, err = opt("// -----\n".join([TWICE, FAULTY, TWICE]), "--split-input-file")
    assert (status, out.count("func.func @f"), out.count("// -----")) == (1, 2, 2)
    assert ".mlir:10:8: error:" in err


@pytest.mark.parametrize(
    ("comment", "holds"),
    [
        ("expected-error @+1 {{signless integer}}", True),
        ("expected-error@below {{}}", True),
        ("expected-error-re @+1 {{needs '{{l.s}}' to be}}", True),
        ("expected-error @+1 {{another message}}", False),
        ("expected-error @+2 {{}}", False),
        ("nothing", False),
    ],
)
def test_verify_diagnostics(opt, comment, holds):
    assert (opt(FAULTY.replace("COMMENT", comment), "--verify-diagnostics")[0] == 0) == holds


def test_an_announced_error_must_come(opt):
    status, _, err = opt("// expected-error @+1 {{}}\n" + TWICE, "--verify-diagnostics")
    assert (status, "did not come" in err) == (1, True)


def test_unknown_dialects_pass_only_on_request(opt):
    text = '%0 = "other.make"() ({\n  "other.end"() : () -> ()\n}) {k = #other.x<[1]>} : () -> !other.t<2>'
    assert opt(text)[0] == 1
    assert "{k = #other.x<[1]>} : () -> !other.t<2>" in opt(text, "--allow-unregistered-dialect")[1]


def test_printing_flags(opt):
    flags = "--mlir-print-op-generic --mlir-print-debuginfo --mlir-print-ir-after-all --mlir-timing"
    status, out, err = opt(TWICE, "--cse", "--canonicalize", *flags.split())
    assert (status, err.count("IR Dump After")) == (0, 2)
    assert '"arith.muli"(%arg0, %arg0)' in out
    assert 'in put.mlir":2:8)' in out
    assert "Total Execution Time" in err


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--canonicalise", "did you mean canonicalize"),
        ("--convert-amdgpu-to-rocdl=chip=gfx942", "it takes chipset"),
        ("--convert-arith-to-amdgpu=saturate-fp8-truncf=maybe", "'maybe' is not a value"),
        ("--pass-pipeline=func.func(cse)", "builtin.module"),
        ("--pass-pipeline=builtin.module(cse", "never closed"),
    ],
)
def test_bad_flags(opt, flag, cause):
    status, _, err = opt(TWICE, flag)
    assert (status, cause in err) == (1, True)
