"""What a report needs from the source, as the code object does not record it."""

from __future__ import annotations

from typing import NamedTuple

from lanewise import cache as disk
from lanewise.ir.diagnostics import Location
from lanewise.ir.garbage import collector_paused
from lanewise.program import Program, TextProgram
from lanewise.report.listing import Line, line_at


class SourceFacts(NamedTuple):
    quotes: dict[Line, str]  # the lines of the program's own text; others are read from their files
    has_dynamic_lds: bool


def source_facts(program: Program, cache: bool) -> SourceFacts:
    # Only a text's fingerprint covers its comments, which the quotes hold.
    key = disk.key("report", program.fingerprint) if cache and isinstance(program, TextProgram) else None
    return SourceFacts(*disk.remembered(key, lambda: _read(program)))


@collector_paused()
def _read(program: Program) -> tuple[dict[Line, str], bool]:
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
    return quotes, has_dynamic_lds
