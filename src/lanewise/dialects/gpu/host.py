"""What host code does around its launches. `lanewise.runner` runs it."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.dialects.gpu.base import gpu
from lanewise.dialects.gpu.launch import AsyncToken
from lanewise.dialects.memref.base import compatible
from lanewise.ir.constraints import AnyMemRef, Constraint
from lanewise.ir.core import Op
from lanewise.ir.fields import Attr, Operand, Operands, OptionalResult, Result
from lanewise.ir.kinds import UNIT
from lanewise.ir.types import UnrankedMemRefType, i32, index

_ASYNC = "`` custom<Async>(type($async_token), $async_dependencies)"


class Asynchronous(Op):
    async_dependencies = Operands(AsyncToken())
    async_token = OptionalResult(AsyncToken())


@gpu.op("wait")
class Wait(Asynchronous):
    """Waits for the work behind some tokens, or with `async` joins them into one."""

    syntax = f"{_ASYNC} attr-dict"


@gpu.op("alloc")
class Alloc(Op):
    """New device memory."""

    async_dependencies = Operands(AsyncToken())
    dynamic_sizes, symbol_operands = Operands(index), Operands(index)
    host_shared = Attr(UNIT, name="hostShared")
    memref, async_token = Result(AnyMemRef), OptionalResult(AsyncToken())
    syntax = f"""{_ASYNC} (`host_shared` $host_shared^)? ` ` `(` $dynamic_sizes `)` (`` `[` $symbol_operands^ `]`)?
        attr-dict `:` type($memref)"""

    def result_names(self) -> Sequence[str]:
        return ("memref", "asyncToken")[: len(self.results)]

    def verify(self) -> None:
        if len(self.dynamic_sizes) != self.memref.type.shape.count(None):
            raise self.error(f"needs a size for each '?' of {self.memref.type}")


@gpu.op("dealloc")
class Dealloc(Asynchronous):
    """Frees device memory."""

    memref = Operand(AnyMemRef)
    syntax = f"{_ASYNC} $memref attr-dict `:` type($memref)"


@gpu.op("memcpy")
class Memcpy(Asynchronous):
    """Copies a memref to another of the same shape."""

    dst, src = Operand(AnyMemRef), Operand(AnyMemRef)
    syntax = f"{_ASYNC} $dst `,` $src `:` type($dst) `,` type($src) attr-dict"

    def verify(self) -> None:
        source, target = self.src.type, self.dst.type
        if source.element is not target.element or not compatible(source.shape, target.shape):
            raise self.error(f"cannot copy {source} to {target}")


@gpu.op("memset")
class Memset(Asynchronous):
    """Fills a memref with one value."""

    dst, value = Operand(AnyMemRef), Operand()
    syntax = f"{_ASYNC} $dst `,` $value `:` type($dst) `,` type($value) attr-dict"

    def verify(self) -> None:
        if self.value.type is not self.dst.type.element:
            raise self.error(f"cannot fill {self.dst.type} with {self.value.type}")


class Registration(Op):
    value = Operand(Constraint("an unranked memref", lambda type: isinstance(type, UnrankedMemRefType)))
    syntax = "$value attr-dict `:` type($value)"


gpu.table(
    Registration,
    {"host_register": "Lets the device reach host memory.", "host_unregister": "Undoes `gpu.host_register`."},
)


@gpu.op("set_default_device")
class SetDefaultDevice(Op):
    """Picks the device for later ops."""

    device = Operand(i32)
    syntax = "attr-dict $device"
