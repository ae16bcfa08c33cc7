"""The functions of MLIR's runner libraries that a program may declare and call."""

from __future__ import annotations

import re
import struct
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lanewise.dialects import func
from lanewise.hardware.numpy_types import numpy_dtype
from lanewise.ir.diagnostics import suggestion
from lanewise.runner import printing
from lanewise.runner.values import Call, element_bytes

Serve = Callable[[Call, func.Call], Sequence[int] | None]


class Function(NamedTuple):
    signature: str
    """A regular expression for its type."""
    serve: Serve


def write(text: str) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))


def _memref_printer(dtype: str, with_data: bool) -> Serve:
    def serve(call: Call, op: func.Call) -> None:
        memref = call.memref(op.operands[0])
        text = printing.heading(memref, is_ranked=bool(re.search(r"\dd", op.callee)))
        if with_data:
            if element_bytes(memref.type) != numpy_dtype(dtype).itemsize:
                raise call.fault(f"passes {memref.type} to @{op.callee}, whose elements have another size")
            values = call.elements(memref, from_host=True).view(dtype)
            numbers = values if values.dtype.kind in "iuS" else values.astype(float)
            text += f" data = \n{printing.contents(numbers.tolist(), len(memref.sizes))}\n"
        write(text)

    return serve


def _number_printer(format: str) -> Serve:
    return lambda call, op: write(printing.number(struct.unpack(format, call.parts(op.operands[0])[0])[0]))


def _mark_printer(mark: str) -> Serve:
    return lambda call, op: write(printing.PUNCTUATION[mark])


def _device_view(call: Call, op: func.Call) -> list[int]:
    """Host and device share one address space, so a registered array keeps its address."""
    memref = call.memref(op.operands[0])
    call.memory.for_kernel(memref.aligned, "the argument")
    return memref.words()


def _print_flops(call: Call, op: func.Call) -> None:
    print(f"{struct.unpack('d', call.parts(op.operands[0])[0])[0] / 1e9:f} GFLOPS", file=sys.stderr)


_UNRANKED, _NOTHING = r"memref<\*x\w+>", r" -> \(\)"
FUNCTIONS = {
    "printI64": Function(rf"\((i64|index)\){_NOTHING}", _number_printer("q")),
    "printU64": Function(rf"\((u?i64|index)\){_NOTHING}", _number_printer("Q")),
    "printF32": Function(rf"\(f32\){_NOTHING}", _number_printer("f")),
    "printF64": Function(rf"\(f64\){_NOTHING}", _number_printer("d")),
    "printFlops": Function(rf"\(f64\){_NOTHING}", _print_flops),
    "rtclock": Function(r"\(\) -> f64", lambda call, op: struct.unpack("q", struct.pack("d", time.time()))),
    "nanoTime": Function(r"\(\) -> i64", lambda call, op: [time.time_ns()]),
}
for _mark in ("newline", "comma", "open", "close"):
    FUNCTIONS[f"print{_mark.title()}"] = Function(rf"\(\){_NOTHING}", _mark_printer(_mark))
for _name, _dtype in printing.ELEMENTS.items():
    FUNCTIONS[f"printMemref{_name}"] = Function(rf"\({_UNRANKED}\){_NOTHING}", _memref_printer(_dtype, True))
    FUNCTIONS[f"printMemrefShape{_name}"] = Function(
        rf"\({_UNRANKED}\){_NOTHING}", _memref_printer(_dtype, False)
    )
    for _rank in range(5):
        _ranked = rf"\(memref<([\d?]+x){{{_rank}}}[a-z]\w*(, .*)?>\){_NOTHING}"
        FUNCTIONS[f"printMemref{_rank}d{_name}"] = Function(_ranked, _memref_printer(_dtype, True))
for _name in ("Float", "Int32"):
    FUNCTIONS[f"mgpuMemGetDeviceMemRef1d{_name}"] = Function(r"\((memref<[\d?]+x\w+>)\) -> \1", _device_view)


def function_called(op: func.Call, callee: func.Func) -> Serve:
    if op.callee not in FUNCTIONS:
        raise op.error(
            f"calls @{op.callee}, which has no body and is not of MLIR's runner library",
            help=suggestion(op.callee, list(FUNCTIONS)),
        )
    if not re.fullmatch(FUNCTIONS[op.callee].signature, callee.function_type.text):
        raise callee.error(
            f"declares @{op.callee} as {callee.function_type}, which is not the library's type"
        )
    return FUNCTIONS[op.callee].serve
