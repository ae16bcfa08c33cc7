"""What a kernel prints, and its assertions."""

from __future__ import annotations

from lanewise.simulator.graph.nodes import I32, Node, Opcode, const
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.instruction import Instruction
from lanewise.simulator.instructions.registry import meaning, meanings
from lanewise.simulator.meaning import Shape
from lanewise.simulator.plan import HOST_CALL, MESSAGE, MESSAGE_PART, STRING_PART, Allocation
from lanewise.simulator.state import Space, Status

_DOUBLE = Shape("float", 64)
_INTERRUPT = 1


@meaning("@__assert_fail")
def failed_assertion(b: Builder, i: Instruction) -> None:
    variable = b.allocation_at(i.arg(0))
    text = variable.data.partition(b"\0")[0] if variable else b""
    b.fail(f"an assertion failed: {text.decode(errors='replace')}")


def _print(b: Builder, label: str, words: list[Node]) -> None:
    message = [b.join(words)] if words else []
    b.block.add(Node(Opcode.PAUSE, message, 0, Status.PRINTING, b.site(label, len(words))))


@meanings({"@__ockl_printf_begin": 0, "@__ockl_fprintf_stdout_begin": 0, "@__ockl_fprintf_stderr_begin": 1})
def message_start(b: Builder, i: Instruction, is_error: int) -> Node:
    """A message's handle is the number of its stream."""
    if not is_error:
        b.site(MESSAGE)  # The plan finds by its sites whether the kernel prints.
    return const(is_error, 8)


@meanings(
    {
        f"@__ockl_{function}_append_{part}": part == "string_n"
        for function in ("printf", "fprintf")
        for part in ("args", "string_n")
    }
)
def message_part(b: Builder, i: Instruction, is_string: bool) -> Node:
    is_last, count = b.resize(i.arg(-1), I32, 64), b.resize(i.arg(1), i.shape(1), 64)
    values = [const(STRING_PART, 8), i.arg(1)] if is_string else [count, *i.args[2:-1]]
    _print(b, MESSAGE_PART, [i.arg(0), is_last, *values])
    return i.arg(0)


@meaning("amdgcn.s.sendmsg")
def send_message(b: Builder, i: Instruction) -> None:
    """Only an interrupt reaches the host. The others tell the chip something, and change no value."""
    if i.immediate(0) == _INTERRUPT:
        b.allocate(
            HOST_CALL, 64, lambda: Allocation("the host call buffer", Space.GLOBAL, 0, filled=HOST_CALL)
        )
        _print(b, HOST_CALL, [])


@meaning("@printf")
def printf(b: Builder, i: Instruction) -> Node:
    def word(value: Node, shape: Shape) -> Node:
        if shape.kind == "int":
            return b.resize(value, shape, 64)
        return value if shape == _DOUBLE else b.compute("fpext", shape, value, result=_DOUBLE)

    _print(b, MESSAGE, [word(value, i.shape(position)) for position, value in enumerate(i.args)])
    return const(0, 4)
