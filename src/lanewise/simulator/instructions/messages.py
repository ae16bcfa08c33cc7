"""What a kernel prints, and its assertions."""

from __future__ import annotations

from lanewise.simulator.graph.nodes import Node, Opcode, const
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.instruction import Instruction, Refusal
from lanewise.simulator.instructions.registry import meaning, meanings
from lanewise.simulator.meaning import Shape
from lanewise.simulator.state import Status

_DOUBLE = Shape("float", 64)


@meaning("@__assert_fail")
def failed_assertion(b: Builder, i: Instruction) -> None:
    variable = b.allocation_at(i.arg(0))
    text = variable.data.partition(b"\0")[0] if variable else b""
    b.fail(f"an assertion failed: {text.decode(errors='replace')}")


def _print(b: Builder, words: list[Node]) -> None:
    b.block.add(Node(Opcode.PAUSE, [b.join(words)], 0, Status.PRINTING, b.site("print", len(words))))


@meaning("@__ockl_printf_begin @__ockl_fprintf_stderr_begin")
def message_start(b: Builder, i: Instruction) -> Node:
    handle = const(0, 8)
    b.messages[handle] = []
    return handle


@meanings({"@__ockl_printf_append_string_n": True, "@__ockl_printf_append_args": False})
def message_part(b: Builder, i: Instruction, is_string: bool) -> Node:
    if i.arg(0) not in b.messages:
        raise Refusal("its message does not come straight from __ockl_printf_begin")
    words = b.messages[i.arg(0)]
    words += i.args[1:2] if is_string else i.args[2 : 2 + i.immediate(1)]
    if i.immediate(-1):
        _print(b, words)
    return i.arg(0)


@meaning("@printf")
def printf(b: Builder, i: Instruction) -> Node:
    def word(value: Node, shape: Shape) -> Node:
        if shape.kind == "int":
            return b.resize(value, shape, 64)
        return value if shape == _DOUBLE else b.compute("fpext", shape, value, result=_DOUBLE)

    _print(b, [word(value, i.shape(position)) for position, value in enumerate(i.args)])
    return const(0, 4)
