"""What mypy finds in a rule."""

import re

import pytest
from support import ROOT

RULE = """
from lanewise.dialects.amdgpu.buffers import RawBufferLoad
from lanewise.ir.core import Op, Value
from lanewise.ir.types import i32
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

def rule(op: RawBufferLoad, other: Op, value: Value, b: LlvmRewriter) -> None:
"""
# Each line that mypy takes, and a mistake in it.
MISTAKES = [
    ("op.bounds_check", "op.bound_check"),
    ("other.operands", "other.memref"),
    ("op.memref.type.layout", "op.value.type.layout"),
    ("b.i32(op.index_offset or 0)", "b.i32(op.index_offset)"),
    ("b.lowered(op.memref)", "b.lowered(op.indices)"),
    ("b.llvm.add(value, value)", "b.llvm.addi(value, value)"),
    ("b.rocdl.barrier()", "b.rocld.barrier()"),
    ("b.llvm.icmp(value, value, predicate='eq')", "b.llvm.icmp(value, value, predicat='eq')"),
    ("b.llvm.load(value, type=i32, alignment=4)", "b.llvm.load(value, type=i32, alignment='4')"),
    ("b.llvm.mul(value, value)", "b.llvm.mul(value)"),
    ("b.llvm.fneg(value).type", "b.llvm.store(value, value).type"),
]


@pytest.mark.slow
def test_mypy_finds_each_mistake_and_nothing_else(tmp_path, monkeypatch):
    from mypy import api

    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("MYPYPATH", "src")
    path = tmp_path / "rule.py"
    path.write_text(RULE + "".join(f"    {line}\n" for pair in MISTAKES for line in pair))
    report, _, _ = api.run([str(path)])
    lines = path.read_text().splitlines()
    found = {lines[int(number) - 1].strip() for number in re.findall(r"rule\.py:(\d+): error", report)}
    assert found == {wrong for _, wrong in MISTAKES}
