"""Reads the body of a function: its names, its blocks, and phis as block arguments."""

from __future__ import annotations

from lanewise.dialects.llvm.attributes import FASTMATH
from lanewise.dialects.llvm.branches import Br, CondBr, Switch
from lanewise.ir.attributes import IntegerAttr
from lanewise.ir.builder import Builder
from lanewise.ir.cfg import reverse_postorder
from lanewise.ir.core import Argument, Block, Op, Region, Value
from lanewise.ir.switches import Edge
from lanewise.ir.types import Type
from lanewise.llvmir.reading.calls import read_call
from lanewise.llvmir.reading.constants import ConstantReader, Operand
from lanewise.llvmir.reading.cursor import Cursor
from lanewise.llvmir.reading.instructions import INSTRUCTIONS, Reader
from lanewise.llvmir.reading.metadata import MetadataReader
from lanewise.llvmir.reading.repeats import Pattern, spelling_at
from lanewise.llvmir.spelling import spell_type

_CALL_WORDS = ("call", "tail", "musttail", "notail")


class BodyReader:
    def __init__(self, cursor: Cursor, metadata: MetadataReader, debug_places: dict[Op, int]) -> None:
        self.cursor, self.metadata, self.debug_places = cursor, metadata, debug_places
        self.constants = ConstantReader(cursor)
        self.region = Region([Block()])
        self.b = Builder(self.region.entry)
        self._values: dict[str, Value] = {}
        self._blocks: dict[str, Block] = {}
        self._awaited: dict[Value | Block, int] = {}  # used but not yet defined, with the first use
        self._next_number = 0
        self._patterns: dict[tuple[str, ...], Pattern | None] = {}
        self._debug_nodes: dict[str, int] = {}  # the first mention of each
        self._phis: dict[Value, tuple[dict[Block, Value], int]] = {}

    # Names.

    def _new_name(self, given: str | None) -> str:
        """What has no name takes the next number."""
        name = str(self._next_number) if given is None else given
        if name.isdecimal() and len(name) < 19:
            self._next_number = int(name) + 1
        return name

    def _define(self, given: str | None, value: Value, at: int) -> Value:
        """The value to keep: the one that earlier uses of the name already hold, if there were any."""
        name = self._new_name(given)
        known = self._values.setdefault(name, value)
        if known is not value:
            if (use := self._awaited.pop(known, None)) is None:
                raise self.cursor.error(f"%{name} is defined twice", at)
            self._check_type(value, known.type, use)
            known.owner = value.owner
        return known

    def _check_type(self, value: Value, used_as: Type, at: int) -> None:
        if value.type is not used_as:
            types = f"is {spell_type(value.type)}, but is used here as {spell_type(used_as)}"
            raise self.cursor.error(f"{self.cursor.tokens[at]} {types}", at)

    def add_parameter(self, name: str | None, type: Type, at: int) -> None:
        shown = "" if name is None or name.isdecimal() else name
        self._define(name, self.region.entry.add_argument(type, shown), at)

    def operand(self, type: Type) -> Operand:
        """A constant stays an attribute, so that an op can take it as one."""
        cursor = self.cursor
        if not cursor.peek().startswith("%"):
            return self.constants.read(type)
        at, name = cursor.position, cursor.name("%")
        if (value := self._values.get(name)) is None:
            value = self._values[name] = Argument.pending(type=type)
            self._awaited[value] = at
        self._check_type(value, type, at)
        return value

    def typed_operand(self) -> tuple[Operand, Type]:
        type = self.cursor.type()
        return self.operand(type), type

    def value(self, type: Type | None = None) -> Value:
        """Its type comes first, unless it is given."""
        type = type or self.cursor.type()
        return self.constants.value(self.operand(type), type)

    def more(self) -> bool:
        """Take a comma if another operand follows it, rather than metadata."""
        return not self.cursor.peek(1).startswith("!") and self.cursor.accept(",")

    def _block(self) -> Block:
        at, name = self.cursor.position, self.cursor.name("%")
        if name not in self._blocks:
            self._awaited[self._blocks.setdefault(name, Block())] = at
        return self._blocks[name]

    def _target(self) -> Block:
        self.cursor.expect("label")
        if (block := self._block()) is self.region.entry:
            raise self.cursor.error("no branch may go to the first block", self.cursor.position - 1)
        return block

    # Blocks.

    def read(self) -> Region:
        cursor, entry = self.cursor, self.region.entry
        cursor.expect("{")
        self._blocks[self._label()] = entry
        self._read_block()
        while not cursor.accept("}"):
            at, name = cursor.position, self._label()
            block = self._blocks.setdefault(name, Block())
            if block.parent:
                raise cursor.error(f"the block %{name} is defined twice", at)
            self._awaited.pop(block, None)
            self.b.start(block)
            self._read_block()
        for use in self._awaited.values():
            raise cursor.error(f"{cursor.tokens[use]} is not defined", use)
        reached = set(reverse_postorder(self.region))
        self.region.blocks = [block for block in self.region.blocks if block in reached]
        for block in self.region.blocks:
            self._pass_arguments(block)
        with self.b.inside(entry, at_start=True):
            for op in self.constants.b.block.ops:
                entry.append(op)
        return self.region

    def _label(self) -> str:
        return self._new_name(self.cursor.label() if self.cursor.peek().endswith(":") else None)

    def _read_block(self) -> None:
        cursor, ops = self.cursor, self.b.block.ops
        while not (ops and ops[-1].terminator):
            if cursor.peek().startswith("#dbg_"):
                cursor.take()
                cursor.skip()
            else:
                self._read_instruction()

    def _read_instruction(self) -> None:
        cursor, at, name = self.cursor, self.cursor.position, None
        if cursor.peek().startswith("%"):
            name = cursor.name("%")
            cursor.expect("=")
        self.b.location = cursor.here()
        if cursor.peek() == "phi":
            self._read_phi(name, at)
            return
        op = self._read_or_repeat()
        if op and op.results:
            op.results[0] = self._define(name, op.results[0], at)
        elif name is not None:
            raise cursor.error("this instruction gives no value to name", at)
        self._read_attachments(op)

    def _read_or_repeat(self) -> Op | None:
        cursor, block = self.cursor, self.b.block
        if not (spelling := spelling_at(cursor.tokens, cursor.position)):
            return self._read_op()
        form, names, end = spelling
        if (pattern := self._patterns.get(form)) and (
            op := pattern.repeat(names, self._values, self.b.location)
        ):
            block.append(op)
            cursor.position = end - 1
            return op
        count, op = len(block.ops), self._read_op()
        if op and cursor.position == end - 1 and block.ops[count:] == [op]:
            self._patterns[form] = Pattern.of(op, names, self._values)
        return op

    def _read_op(self) -> Op | None:
        cursor, opcode = self.cursor, self.cursor.peek()
        read = INSTRUCTIONS.get(opcode) or _OWN_READERS.get(opcode)
        if read is None:
            error = cursor.expected("an instruction")
            error.help = (
                "a block ends with br, switch, ret or unreachable" if opcode[-1:] in (":", "}") else None
            )
            raise error
        op = read(self, cursor.take())
        made = op.owner if isinstance(op, Value) else op
        return made if isinstance(made, Op) else None

    def _read_attachments(self, op: Op | None) -> None:
        cursor, at = self.cursor, self.cursor.position
        tokens = cursor.tokens[at : at + 4]
        if op and tokens[:2] == [",", "!dbg"] and tokens[2] in self._debug_nodes and tokens[3] != ",":
            self.debug_places[op], cursor.position = self._debug_nodes[tokens[2]], at + 3
        while cursor.accept(","):
            kind, node = "!" + cursor.name("!"), self.metadata.skip()
            if op and kind == "!dbg":
                self.debug_places[op] = node
                if cursor.position == node + 1:
                    self._debug_nodes[cursor.tokens[node]] = node
            elif op:
                op.attrs.update(self.metadata.attributes(kind, node))

    def _read_phi(self, name: str | None, at: int) -> None:
        cursor, block = self.cursor, self.b.block
        if block.ops or block is self.region.entry:
            raise cursor.error("a phi belongs at the start of a block other than the first")
        cursor.take()
        cursor.words(FASTMATH.cases)
        type, incoming = cursor.type(), dict[Block, Value]()
        while cursor.peek() == "[" if not incoming else self.more():
            cursor.expect("[")
            value = self.value(type)
            cursor.expect(",")
            incoming[self._block()] = value
            cursor.expect("]")
        block.args.append(self._define(name, Argument(type, block), at))
        self._phis[block.args[-1]] = incoming, at
        self._read_attachments(None)

    # Branches are built without the values that they pass, which the phis after them give.

    def _read_branch(self, _: str) -> Op:
        if self.cursor.peek() == "label":
            return self.b.create(Br, [], dest=self._target())
        condition = self.value()
        self.cursor.expect(",")
        true_dest = self._target()
        self.cursor.expect(",")
        return self.b.create(CondBr, condition, [], [], true_dest=true_dest, false_dest=self._target())

    def _read_switch(self, _: str) -> Op:
        cursor, value = self.cursor, self.value()
        cursor.expect(",")
        default, cases = self._target(), list[tuple[int, Edge]]()
        cursor.expect("[")
        while not cursor.accept("]"):
            at, (number, type) = cursor.position, self.typed_operand()
            if not isinstance(number, IntegerAttr) or type is not value.type:
                raise cursor.error(f"a case is an integer constant of type {spell_type(value.type)}", at)
            cursor.expect(",")
            cases.append((number.value, (self._target(), ())))
        return self.b.insert(Switch.of(value, (default, ()), cases))

    def _pass_arguments(self, block: Block) -> None:
        op = block.ops[-1]
        passed = [[self._incoming(phi, block) for phi in target.args] for target in op.successors]
        if isinstance(op, Br):
            op.dest_operands = passed[0]
        elif isinstance(op, CondBr):
            op.true_dest_operands, op.false_dest_operands = passed
        elif isinstance(op, Switch):
            op.default_operands, op.case_operands = (
                passed[0],
                [value for each in passed[1:] for value in each],
            )
            op.case_operand_segments = tuple(map(len, passed[1:]))

    def _incoming(self, phi: Value, source: Block) -> Value:
        incoming, at = self._phis[phi]
        if source not in incoming:
            name = next(name for name, block in self._blocks.items() if block is source)
            raise self.cursor.error(f"this phi has no value for the branch from %{name}", at)
        return incoming[source]


_OWN_READERS: dict[str, Reader] = {
    "br": BodyReader._read_branch,
    "switch": BodyReader._read_switch,
    **dict.fromkeys(_CALL_WORDS, read_call),
}
