"""What a kernel calls: the functions, which of them are recursive, and its size once the others are inlined."""

from __future__ import annotations

from functools import cached_property

from lanewise.dialects.llvm.calls import Call
from lanewise.dialects.llvm.symbols import AddressOf, Func
from lanewise.dialects.llvm.types import FuncType
from lanewise.ir.core import Op
from lanewise.ir.symbols import Symbols, enclosing_table
from lanewise.simulator.instructions.instruction import Refusal
from lanewise.simulator.instructions.registry import find_meaning
from lanewise.target import Target

MAX_CALL_DEPTH = 100
TOO_DEEP = f"calls are nested more than {MAX_CALL_DEPTH} deep"


class CallGraph:
    def __init__(self, kernel: Func, symbols: Symbols, target: Target) -> None:
        self.kernel, self.symbols, self.target = kernel, symbols, target
        self._definitions: dict[Func, Func | Refusal | None] = {}
        self.callees: dict[Func, list[Func]] = {}
        self._sizes: dict[Op, int] = {}
        self._has_cycle = False
        self.size = self._measure(kernel, ())
        self.recursive = {
            each for each in self.callees if self._has_cycle and each in self._reached_from(each)
        }

    @cached_property
    def addressed(self) -> list[Func]:
        """The functions that a pointer can name."""
        table = enclosing_table(self.kernel) or self.kernel
        named = dict.fromkeys(
            self.symbols.lookup(op, op.global_name) for op in table.walk() if isinstance(op, AddressOf)
        )
        return [each for each in named if isinstance(each, Func) and each.regions[0].blocks]

    def address_of(self, function: Op | None) -> int:
        """A function without a body, such as the one in a pure virtual method's place, cannot be called."""
        numbers = (number for number, each in enumerate(self.addressed, 1) if each is function)
        return next(numbers, len(self.addressed) + 1)

    def definition(self, function: Func) -> Func | Refusal | None:
        """Its own body, or for want of a model that of AMD's bitcode, or why that cannot be had."""
        if function.regions[0].blocks:
            return function
        if function not in self._definitions:
            self._definitions[function] = self._from_library(function)
        return self._definitions[function]

    def _from_library(self, function: Func) -> Func | Refusal | None:
        if not function.sym_name.startswith("__oc") or find_meaning(f"@{function.sym_name}"):
            return None
        from lanewise.simulator.frontends.llvm.bitcode import library_function

        try:
            return library_function(function, self.target)
        except Refusal as refusal:
            return refusal

    def targets(self, call: Op) -> list[Func]:
        """The functions with a body that an op may call."""
        if not isinstance(call, Call):
            return []
        if call.callee is not None:
            callee = self.symbols.lookup(call, call.callee)
            defined = self.definition(callee) if isinstance(callee, Func) else None
            return [defined] if isinstance(defined, Func) else []
        type = FuncType(
            *(tuple([value.type for value in side]) for side in (call.operands[1:], call.results))
        )
        return [each for each in self.addressed if each.function_type is type]

    def _measure(self, function: Func, callers: tuple[Func, ...]) -> int:
        if function in callers:
            self._has_cycle = True
            return 0
        if function not in self._sizes:
            if len(callers) > MAX_CALL_DEPTH:
                raise Refusal(TOO_DEEP)
            ops = [op for block in function.regions[0].blocks for op in block.ops]
            self.callees[function] = [callee for op in ops for callee in self.targets(op)]
            inner = [self._measure(callee, (*callers, function)) for callee in self.callees[function]]
            self._sizes[function] = len(ops) + sum(inner)
        return self._sizes[function]

    def _reached_from(self, function: Func) -> set[Func]:
        found = set(work := list(self.callees[function]))
        while work:
            work += (fresh := set(self.callees[work.pop()]) - found)
            found |= fresh
        return found
