"""Reads `loc(...)`. Of what MLIR can say there, the file position and the chain of callers are kept."""

from __future__ import annotations

from lanewise.ir.attribute_parser import AttributeParser
from lanewise.ir.diagnostics import Location
from lanewise.ir.interned import lazy


class LocationParser(AttributeParser):
    def trailing_location(self) -> Location | None:
        """The location that comes next, if there is one and it names a place."""
        if not self.accept("loc"):
            return None
        self.expect("(")
        location = self._location()
        self.expect(")")
        return location

    @lazy
    def _location_aliases(self) -> dict[str, int | Location | None]:
        """Where each alias is defined, until it is read. MLIR prints them after their uses."""
        tokens = self.tokens
        return {tokens[n - 2]: n for n, token in enumerate(tokens) if token == "loc" and tokens[n - 1] == "="}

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
                self.bracketed_text()
            location = next(filter(None, self.list_in("[]", self._location)), None)
        elif not self.accept("unknown"):
            location = self._named_location()
        self.depth -= 1
        return location

    def _aliased_location(self) -> Location | None:
        name = self.peek()
        if name not in self._location_aliases:
            raise self.error(f"the location {name} is not defined")
        found, resume = self._location_aliases[name], self.position + 1
        if isinstance(found, int):
            self.position = found
            found = self._location_aliases[name] = self.trailing_location()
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
