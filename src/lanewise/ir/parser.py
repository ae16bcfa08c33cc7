"""Reads ops, regions and whole files."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence

from lanewise.ir.attributes import Attribute, OpaqueAttr
from lanewise.ir.core import Argument, Block, Op, Region, Value
from lanewise.ir.diagnostics import CompileError, Error, counted, suggestion, unexpected
from lanewise.ir.dialect import NAMES, find_dialect, find_op, op_class, unregistered_op
from lanewise.ir.files import check_length
from lanewise.ir.garbage import collector_paused
from lanewise.ir.interned import lazy
from lanewise.ir.lexer import Source, TokenLocation
from lanewise.ir.limits import MAX_FILE_BYTES
from lanewise.ir.location_parser import LocationParser
from lanewise.ir.types import Type
from lanewise.ir.verifier import verify

_ALIAS_USE = re.compile(r"[#!](?<!fused<#)[\w$.-]++", re.ASCII)  # What a location is fused with is dropped.
_SHORT_ALIAS = 64  # characters, which the limit on tokens keeps in check


@collector_paused()
def parse(text: str, file: str = "<string>", *, allow_unregistered: bool = False, first_line: int = 1) -> Op:
    """Read MLIR text, in custom or generic form, into a verified module."""
    if not isinstance(text, str):
        raise CompileError(
            f"expected MLIR text as a str, but got a value of type {type(text).__name__}",
            help="read the file first, or give its name to lw.compile or lw.simulate",
        )
    check_length(text, file)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")  # as reading a file does
    parser = Parser(Source(text, file, first_line), allow_unregistered)
    try:
        module = parser.module()
    except Error:
        raise
    except Exception as failure:
        raise unexpected(failure, parser.here(), "reading the text") from failure
    verify(module)
    return module


class Parser(LocationParser):
    def __init__(self, source: Source, allow_unregistered: bool = False) -> None:
        super().__init__(source, allow_unregistered)
        self.values: dict[str, Value] = {}
        self._awaited: dict[str, tuple[Value, int]] = {}  # used but not yet defined, with the first use
        self._blocks: dict[str, tuple[Block, int]] = {}
        self._block = Block()  # the one being filled
        self._op_classes: dict[str, type[Op]] = {}
        self._readers: dict[type[Op], list[Callable[[Parser], Op]]] = {}  # of ops that have two spellings
        self._with_spare_result: list[Op] = []
        self._reading: type[Op] = op_class("builtin.module")
        self.owner = self._reading  # of the region being read
        self._result_names: list[tuple[str, int]] = []
        self._unwrap: Callable[[Op], None] | None = None
        self._alias_text = 0
        self._alias_depths: dict[str, int] = {}

    def module(self) -> Op:
        top = self._block
        while token := self.peek():
            if token[0] in "#!" and self.peek(1) == "=":
                self._alias()
            else:
                self._op()
        self._check_defined()
        self._check_blocks_defined()
        self._drop_spare_results(top)
        if [op.name for op in top.ops] == ["builtin.module"]:
            module, top.ops[0].parent = top.ops[0], None
        else:
            module = op_class("builtin.module").build(body=top, location=TokenLocation(self.source, 0))
        if self._unwrap:
            self._unwrap(module)
        return module

    def _alias(self) -> None:
        start, name = self.position, self.tokens[self.position]
        if "." in name or "<" in name:
            raise self.error("not a valid alias")
        if name in self._alias_depths:
            raise self.error(f"the alias {name} is defined twice")
        self.position += 2
        self._alias_depths[name] = self.deepest = 0
        if self.tokens[self.position] == "loc":
            return self.location_alias(name)
        found: Type | Attribute
        if name[0] == "!":
            self.known_types[name] = found = self.type()
        else:
            self.known_attributes[name] = found = self.attribute()
        # A few lines of aliases can stand for something far deeper and longer than any text could spell.
        if not isinstance(found, OpaqueAttr):
            inner = _ALIAS_USE.findall(" ".join(self.tokens[start + 2 : self.position]))
            self.reach_depth(
                self.deepest + max([0, *(self._alias_depths.get(use, 0) for use in inner)]), start
            )
            self._alias_depths[name] = self.deepest
        if len(found.text) > _SHORT_ALIAS:
            self._alias_text += len(found.text) * (self._alias_uses[name] - 1)
            if self._alias_text > MAX_FILE_BYTES:
                raise self.error(
                    f"the aliases spell out more than {MAX_FILE_BYTES >> 20} MiB, the limit", start
                )

    @lazy
    def _alias_uses(self) -> Counter[str]:
        return Counter(_ALIAS_USE.findall(self.source.text))

    # Ops.

    def _op(self) -> None:
        tokens, first, depth = self.tokens, self.position, self.depth
        if tokens[first][:1] != "%":
            names = []
        elif tokens[first + 1] == "=":
            names = [(tokens[first], 1)]
            self.position += 2
        else:
            names = self.separated(self._result_group)
            self.expect("=")
        start, self._result_names = self.position, names
        self._reading = cls = self._op_classes.get(tokens[start]) or self._find_op()
        self.position += 1
        if tokens[start][0] == '"':
            op = self._restated(self._generic_op(cls), start)
        elif cls in self._readers:
            op = self._in_either_spelling(cls, start)
        else:
            try:
                op = cls.parse(self)
            except CompileError:
                from lanewise.ir.spellings import newer_reader

                if not cls.registered or cls.declaration.regions or not newer_reader(cls):
                    raise
                self.tokens, self.depth = tokens, depth
                op = self._in_either_spelling(cls, start)
        op.location = TokenLocation(self.source, start)
        if tokens[self.position] == "loc":
            op.location = self.trailing_location() or op.location
        if len(names) == len(op.results) == 1 and not self._awaited and names[0][1] == 1:
            if self.values.setdefault(names[0][0], op.results[0]) is not op.results[0]:
                raise self.error(f"{names[0][0]} is defined twice", first)
        elif names:
            self._define_results(op, names, first)
        if op.attrs and op.registered:
            for name, default in op.declaration.defaults.items():
                if op.attrs.get(name) is default:
                    del op.attrs[name]
        op.parent = self._block
        self._block.ops.append(op)

    def _in_either_spelling(self, cls: type[Op], start: int) -> Op:
        """The one that fitted last is tried first. If neither fits, the error is that of the one which fits longer."""
        from lanewise.ir.spellings import newer_reader

        readers = self._readers[cls] = self._readers.get(cls) or [cls.parse, newer_reader(cls) or cls.parse]
        tokens, depth, failures = self.tokens, self.depth, list[tuple[int, bool, CompileError]]()
        for read in readers:
            self.tokens, self.position, self.depth, self._outer_token = tokens, start + 1, depth, None
            try:
                op = read(self)
            except CompileError as error:
                failures.append((self._outer_token or self.position, read == cls.parse, error))
                continue
            if failures:
                readers.reverse()
            return self._restated(op, start)
        raise max(failures, key=lambda failure: failure[:2])[-1]

    def _restated(self, op: Op, start: int) -> Op:
        import lanewise.ir.spellings as spellings  # Most text needs none of it.

        if op.registered and spellings.spellings_of(op.name):
            op.location = self.here(start)
            spellings.restate(op, self._block)
            if spellings.has_spare_result(op):
                self._with_spare_result.append(op)
        return op

    def _drop_spare_results(self, top: Block) -> None:
        """MLIR 22 has no result where later releases name one, so only those in use are kept."""
        if self._with_spare_result:
            used = {operand for outer in top.ops for op in outer.walk() for operand in op.operands}
            for op in self._with_spare_result:
                op.results = [result for result in op.results if result in used]

    def unbind_results(self) -> None:
        """For an op that is skipped: the names before it stand for nothing."""
        self._result_names.clear()

    def _result_group(self) -> tuple[str, int]:
        return self._value_name(), self.integer() if self.accept(":") else 1

    def _value_name(self) -> str:
        if len(token := self.tokens[self.position]) < 2 or token[0] != "%" or "#" in token:
            raise self.expected("a name that starts with '%'")
        self.position += 1
        return token

    def _find_op(self) -> type[Op]:
        token = self.peek()
        generic = token.startswith('"')
        if not generic and not self.at_keyword():
            raise self.expected("an op")
        name = token[1:-1] if generic else token
        if not generic and "." not in name:
            for prefix in (self.owner.default_dialect, "builtin", "func"):
                if cls := find_op(f"{prefix}.{name}"):
                    return cls
        cls = find_op(name)
        if cls is None and name:
            dialect = find_dialect(name.partition(".")[0])
            if dialect and dialect.unknown_op and (generic or dialect.unwrap):
                cls, self._unwrap = dialect.unknown_op(name), dialect.unwrap or self._unwrap
            elif generic and not dialect and self.allow_unregistered:
                cls = unregistered_op(name)
        if cls is None:
            raise self._unknown_op(name)
        self._op_classes[token] = cls
        if cls.always_restated:
            self._readers.setdefault(cls, [])
        return cls

    def _unknown_op(self, name: str) -> CompileError:
        prefix = name.partition(".")[0]
        if dialect := find_dialect(prefix):
            help = suggestion(name, [f"{prefix}.{mnemonic}" for mnemonic in dialect.op_makers])
        else:
            help = f"Lanewise has the dialects {', '.join(NAMES)}"
        return self.error(f"unknown op {name[:80]!a}", help=help)

    def _generic_op(self, cls: type[Op]) -> Op:
        operands = self.list_in("()", self.operand)
        successors = self.list_in("[]", self.successor) if self.peek() == "[" else ()
        attrs: dict[str, Attribute] = {}
        if self.accept("<"):
            attrs = self.attr_dict()
            self.expect(">")
        regions = self.list_in("()", self.region) if self.peek() == "(" else ()
        attrs.update(self.attr_dict())
        self.expect(":")
        type = self.function_type()
        return cls(self.typed(operands, type.inputs), type.results, attrs, regions, successors)

    # Values.

    def _define_results(self, op: Op, names: list[tuple[str, int]], at: int) -> None:
        named = sum(count for _, count in names)
        if not op.results and op.registered and op.declaration.has_spare_result:
            op.results = [Value(value.type, op) for value in op.operands[:1]]
            self._with_spare_result.append(op)
        if named != len(op.results) or min(count for _, count in names) < 1:
            raise self.error(f"'{op.name}' gives {counted(len(op.results), 'result')}, not {named}", at)
        keys = [f"{name}#{number}" if number else name for name, count in names for number in range(count)]
        op.results = [self._define(key, result, at) for key, result in zip(keys, op.results)]

    def _define(self, name: str, value: Value, at: int) -> Value:
        """The value to keep: the one that earlier uses of the name already hold, if there were any."""
        if name in self.values:
            raise self.error(f"{name} is defined twice", at)
        if name in self._awaited:
            early, use = self._awaited.pop(name)
            if early.type not in (None, value.type):
                raise self.error(f"{name} is {value.type}, but is used here as {early.type}", use)
            early.type, early.owner, value = value.type, value.owner, early
        self.values[name] = value
        return value

    def _check_defined(self) -> None:
        for name, (_, use) in self._awaited.items():
            raise self.error(f"{name} is not defined", use, suggestion(name, list(self.values)[-500:]))

    def operand(self) -> Value:
        value = self.values.get(self.tokens[self.position]) or self._rare_operand()
        self.position += 1
        return value

    def _rare_operand(self) -> Value:
        name = self.peek().removesuffix("#0")
        if len(name) < 2 or name[0] != "%":
            raise self.expected("a value such as %x")
        return self.values.get(name) or self._awaited.setdefault(name, (Argument.pending(), self.position))[0]

    def operand_list(self) -> list[Value]:
        """Any number of values with commas between them. A comma that something else follows is left."""
        tokens, found = self.tokens, []
        if tokens[self.position][:1] == "%":
            found.append(self.operand())
            while tokens[self.position] == "," and tokens[self.position + 1][:1] == "%":
                self.position += 1
                found.append(self.operand())
        return found

    def typed(self, values: list[Value], types: Sequence[Type]) -> list[Value]:
        """Check values against the types just read for them."""
        if len(values) != len(types):
            raise self.error(
                f"{counted(len(values), 'value')} here, but {counted(len(types), 'type')}", self.position - 1
            )
        for value, type in zip(values, types):
            if value.type is not type:
                self._retype(value, type)
        return values

    def _retype(self, value: Value, type: Type) -> None:
        if value.type is not None:
            early = {name: awaited[0] for name, awaited in self._awaited.items()}
            name = next(name for name, other in (self.values | early).items() if other is value)
            use = next(
                n for n in range(self.position - 1, -1, -1) if self.tokens[n].removesuffix("#0") == name
            )
            raise self.error(f"{name} is {value.type}, but is used here as {type}", use)
        value.type = type

    def typed_operands(self) -> list[Value]:
        """`%a, %b : i32, f32`, or nothing."""
        values = self.operand_list()
        if values:
            self.expect(":")
            self.typed(values, self.type_list())
        return values

    def argument(self, type: Type | None = None) -> Argument:
        """`%name: type` for a block to come, or just `%name` when the type is given."""
        name = self._value_name()
        argument = Argument.pending(name[1:], type or self.colon_type())
        self.trailing_location()
        return argument

    def assignments(self) -> tuple[list[Argument], list[Value]]:
        """`(%a = %x, ...)`. The caller gives each argument its type."""

        def assignment() -> tuple[Argument, Value]:
            argument = Argument.pending(self._value_name()[1:])
            self.expect("=")
            return argument, self.operand()

        pairs = self.list_in("()", assignment)
        return [argument for argument, _ in pairs], [value for _, value in pairs]

    # Regions.

    def successor(self) -> Block:
        if len(name := self.peek()) < 2 or name[0] != "^":
            raise self.expected("a block such as ^bb1")
        self.position += 1
        return (self._blocks.get(name) or self._blocks.setdefault(name, (Block(), self.position - 1)))[0]

    def successor_and_operands(self) -> tuple[Block, list[Value]]:
        block, values = self.successor(), []
        if self.accept("("):
            values = self.typed_operands()
            self.expect(")")
        return block, values

    def _check_blocks_defined(self) -> None:
        for name, (block, use) in self._blocks.items():
            if block.parent is None:
                raise self.error(f"the block {name} is not defined", use)

    def region(
        self, arguments: Sequence[Argument] = (), ends_with: str = "", needs_block: bool = False
    ) -> Region:
        """`arguments` are those of the entry block. `ends_with` names a terminator to add if there is none."""
        self.deeper()
        owner, opening = self._reading, self.position
        outer = self.values, self._awaited, self._blocks, self._block, self.owner
        if owner.isolated:
            self.values, self._awaited = {}, {}
        self._blocks, self.owner, visible = {}, owner, len(self.values)
        region = self._blocks_in_braces(arguments, needs_block or bool(ends_with))
        self._check_blocks_defined()
        if owner.isolated:
            self._check_defined()
        while not owner.isolated and len(self.values) > visible:
            self.values.popitem()
        self.values, self._awaited, self._blocks, self._block, self.owner = outer
        self._reading = owner
        if ends_with and not ((ops := region.blocks[-1].ops) and ops[-1].terminator):
            region.blocks[-1].append(op_class(ends_with)([], location=self.here(opening)))
        self.depth -= 1
        return region

    def _blocks_in_braces(self, arguments: Sequence[Argument], needs_block: bool) -> Region:
        opening, tokens, region = self.position, self.tokens, Region()
        self.expect("{")
        if arguments or (self.peek()[:1] != "^" and (needs_block or self.peek() != "}")):
            self._block = region.append(Block())
            self._define_arguments(self._block, arguments, opening)
        while (token := tokens[self.position]) != "}":
            if not token:
                raise self.error("this '{' is never closed", opening)
            if token[0] == "^":
                self._block = region.append(self._block_label())
            else:
                self._op()
        self.position += 1
        return region

    def _block_label(self) -> Block:
        start, block = self.position, self.successor()
        if block.parent:
            raise self.error(f"the block {self.tokens[start]} is defined twice", start)
        self._define_arguments(block, self.list_in("()", self.argument) if self.peek() == "(" else (), start)
        self.expect(":")
        return block

    def _define_arguments(self, block: Block, arguments: Sequence[Argument], at: int) -> None:
        for argument in arguments:
            argument.owner = block
            block.args.append(self._define(f"%{argument.name}", argument, at))
