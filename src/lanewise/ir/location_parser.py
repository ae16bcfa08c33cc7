"""Reads `loc(...)`. Of what MLIR can say there, the file position and the chain of callers are kept."""

from __future__ import annotations

import re
from itertools import compress, count

from lanewise.ir.attribute_parser import AttributeParser
from lanewise.ir.diagnostics import Location
from lanewise.ir.interned import lazy

_is_plain_place = re.compile(r'"[^"\\]*+"[0-9]{1,9}:[0-9]{1,9}').fullmatch


class LocationParser(AttributeParser):
    def trailing_location(self) -> Location | None:
        """The location that comes next, if there is one and it names a place."""
        if self.tokens[self.position] != "loc":
            return None
        match self.tokens[self.position + 1 : self.position + 8]:  # The two usual forms, for speed.
            case ["(", name, ")", *_] if name[:1] == "#":
                self.position += 2
                self.deeper()
                location = self._aliased_location()
                self.position, self.depth = self.position + 1, self.depth - 1
                return location
            case ["(", file, ":", line, ":", column, ")"] if _is_plain_place(f"{file}{line}:{column}"):
                self.position += 8
                return Location(file[1:-1], int(line), int(column))
        self.expect("loc", "(")
        location = self._location()
        self.expect(")")
        return location

    def location_alias(self, name: str) -> None:
        """Pass over the definition of an alias, which is read only now if nothing has used it."""
        if self.position in self._alias_ends:
            self.position = self._alias_ends[self.position]
        else:
            self._location_aliases[name] = self.trailing_location()

    @lazy
    def _location_aliases(self) -> dict[str, int | Location | None]:
        """Where each alias is defined, until it is read. MLIR prints them after their uses."""
        tokens = self.tokens
        places = compress(count(), map("loc".__eq__, tokens))
        return {tokens[n - 2]: n for n in places if tokens[n - 1] == "="}

    @lazy
    def _alias_ends(self) -> dict[int, int]:
        """For the definitions that have been read, from where each starts."""
        return {}

    def _location(self) -> Location | None:
        self.deeper()
        location = None
        if self.peek().startswith("#"):
            location = self._aliased_location()
        elif self.accept("callsite"):
            self.expect("(")
            callee = self._location()
            self.expect("at")
            caller = self._location()
            self.expect(")")
            location = callee.called_from(caller) if callee and caller else callee or caller
        elif self.accept("fused"):
            if self.peek() == "<":
                self.bracketed_tokens()
            location = next(filter(None, self.list_in("[]", self._location)), None)
        elif not self.accept("unknown"):
            location = self._named_location()
        self.depth -= 1
        return location

    def _aliased_location(self) -> Location | None:
        name, aliases = self.tokens[self.position], self._location_aliases
        if name not in aliases:
            raise self.error(f"the location {name} is not defined")
        found, resume = aliases[name], self.position + 1
        if isinstance(found, int):
            self.position = start = found
            found = aliases[name] = self.trailing_location()
            self._alias_ends[start] = self.position
        self.position = resume
        return found

    def _named_location(self) -> Location | None:
        name = self.string()
        if self.accept("("):
            inner = self._location()
            self.expect(")")
            return inner
        if not self.accept(":"):
            return None
        line = self.integer()
        column = self.integer() if self.accept(":") else 0
        if self.accept("to"):
            if self.peek() != ":":
                self.integer()
            self.expect(":")
            self.integer()
        return Location(name, line, column)
