"""What a report needs from the source, as the code object does not record it."""

from __future__ import annotations

from typing import NamedTuple

from lanewise import cache as disk
from lanewise.hardware.chips import Chip
from lanewise.hardware.counters import decode_waitcnt
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import Location
from lanewise.ir.garbage import collector_paused
from lanewise.program import Program, TextProgram
from lanewise.report.listing import Line, line_at, own_line


class SourceFacts(NamedTuple):
    quotes: dict[Line, str]  # the lines of the program's own text; others are read from their files
    has_dynamic_lds: bool
    load_waits: dict[Line, int]  # how many loads each wait leaves in flight


def source_facts(program: Program, chip: Chip, cache: bool) -> SourceFacts:
    # Only a text's fingerprint covers its comments, which the quotes hold.
    key = (
        disk.key("report", program.fingerprint, chip.name)
        if cache and isinstance(program, TextProgram)
        else None
    )
    return SourceFacts(*disk.remembered(key, lambda: _read(program, chip)))


@collector_paused()
def _read(program: Program, chip: Chip) -> tuple[dict[Line, str], bool, dict[Line, int]]:
    from lanewise.dialects.llvm.layout import WORKGROUP, size_of
    from lanewise.dialects.llvm.symbols import AddressOf, Global

    ops = list(program.module().walk())
    places = [place for op in ops for place in op.location.chain() if type(place) is not Location]
    variables = [op for op in ops if isinstance(op, Global) and op.addr_space == WORKGROUP]
    unsized = {op.sym_name for op in variables if not size_of(op.global_type)}
    has_dynamic_lds = any(
        op.name == "gpu.dynamic_shared_memory" or (isinstance(op, AddressOf) and op.global_name in unsized)
        for op in ops
    )
    quotes = {line_at(place.file, place.line): place.source_line() for place in places}
    waits = {
        own_line([line_at(place.file, place.line) for place in op.location.chain()]): count
        for op in ops
        if (count := _loads_allowed(op, chip)) is not None
    }
    return quotes, has_dynamic_lds, waits


def _loads_allowed(op: Op, chip: Chip) -> int | None:
    if op.name == "rocdl.s.waitcnt":
        return decode_waitcnt(chip, op.attrs["bitfield"].value).get("vm")
    return op.attrs["load"].value if op.name == "amdgpu.memory_counter_wait" and "load" in op.attrs else None
