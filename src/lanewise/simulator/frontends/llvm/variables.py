"""The addresses of global variables, LDS arrays and functions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.abi.names import readable
from lanewise.dialects.llvm.constants import Placeholder
from lanewise.dialects.llvm.layout import WORKGROUP, size_of
from lanewise.dialects.llvm.symbols import AddressOf, Global
from lanewise.simulator.frontends.llvm.constants import constant_bytes, value_bytes
from lanewise.simulator.frontends.llvm.values import shape_of
from lanewise.simulator.graph.nodes import Node, const
from lanewise.simulator.instructions.instruction import Refusal
from lanewise.simulator.plan import Allocation
from lanewise.simulator.state import Space

if TYPE_CHECKING:
    from lanewise.simulator.frontends.llvm.functions import Reader

_MAX_GLOBAL_BYTES = 1 << 30


def address_of(b: Reader, op: AddressOf) -> Node:
    variable, shape = b.symbols.lookup(op, op.global_name), shape_of(op.results[0].type)
    if not isinstance(variable, Global):
        return const(b.calls.address_of(variable), shape.size)
    size, name = size_of(variable.global_type), variable.sym_name
    if variable.addr_space != WORKGROUP:
        return b.allocate(variable, shape.bits, lambda: _global_variable(b, variable))
    if not size:
        return b.allocate("dynamic", 32, lambda: Allocation("dynamic LDS", Space.LDS, 0, filled="dynamic"))
    # Lowerings make up the names that start so.
    which = f"from line {variable.location.line}" if name.startswith("__") else f"'{readable(name)}'"
    return b.allocate(variable, 32, lambda: Allocation(f"the LDS array {which}", Space.LDS, size))


def _global_variable(b: Reader, variable: Global) -> Allocation:
    size = size_of(variable.global_type)
    if size > _MAX_GLOBAL_BYTES:
        raise Refusal(f"a global variable takes at most {_MAX_GLOBAL_BYTES} bytes", "pass an array instead")
    name = f"the {'constant' if variable.constant else 'variable'} '{readable(variable.sym_name)}'"
    data = _initial_bytes(b, variable)
    return Allocation(name, Space.GLOBAL, size, data, not variable.constant, symbol=variable.sym_name)


def _initial_bytes(b: Reader, variable: Global) -> bytes:
    """Nothing stands for zeros."""
    type, region, location = variable.global_type, variable.regions[0], b.location
    if "value" in variable.attrs:
        return constant_bytes(b, variable.attrs["value"], type)
    if not region.blocks or isinstance(region.entry.ops[-1].operands[0].owner, Placeholder):
        return b""
    [(_, value)], b.location = b.read_region(region, []), location
    if (data := value_bytes(b, value, type)) is None:
        raise Refusal(f"it cannot work out the initial value of '{variable.sym_name}'")
    return data
