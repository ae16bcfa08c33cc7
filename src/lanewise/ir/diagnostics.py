"""Source locations, and the errors that point at them."""

from __future__ import annotations

import os
from collections.abc import Iterable

_LONGEST_SHOWN_LINE = 160
_LONGEST_CHAIN = 16


class Location:
    """A place in a file. `caller` is where the code at this place was inlined or called from."""

    __slots__ = ("file", "line", "column", "caller")

    def __init__(self, file: str, line: int = 0, column: int = 0, caller: Location | None = None) -> None:
        self.file, self.line, self.column, self.caller = file, line, column, caller

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file

    def __repr__(self) -> str:
        return f"Location({self})"

    def source_line(self) -> str:
        """The text of the line, or nothing when the file is gone."""
        import linecache

        linecache.checkcache(self.file)
        # A location may name anything, and reading a device or a pipe would never end.
        readable = self.file in linecache.cache or os.path.isfile(self.file)
        return linecache.getline(self.file, self.line).rstrip() if readable else ""

    def called_from(self, caller: Location) -> Location:
        """This location with `caller` at the end of its chain, of which the innermost part is kept."""
        chain = [*self.chain(), *caller.chain()][:_LONGEST_CHAIN]
        result = None
        for place in reversed(chain):
            result = _CalledLocation(place.place if isinstance(place, _CalledLocation) else place, result)
        return result or self

    def chain(self) -> list[Location]:
        return [self, *(self.caller.chain() if self.caller else ())]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return QuotedLocation, (self.file, self.line, self.column, self.source_line(), self.caller)


class QuotedLocation(Location):
    """A location that carries its line, for sources that are no file and for other processes."""

    __slots__ = ("quote",)

    def __init__(self, file: str, line: int, column: int, quote: str, caller: Location | None = None) -> None:
        super().__init__(file, line, column, caller)
        self.quote = quote

    def source_line(self) -> str:
        return self.quote


class _CalledLocation(Location):
    __slots__ = ("place",)

    def __init__(self, place: Location, caller: Location | None) -> None:
        super().__init__(place.file, place.line, place.column, caller)
        self.place = place

    def source_line(self) -> str:
        return self.place.source_line()


UNKNOWN = Location("<unknown>")


def describe(location: Location | None, severity: str, message: str) -> str:
    """`file:line:col: severity: message`, then the line with a caret under the column."""
    if location is None or location is UNKNOWN:
        return f"{severity}: {message}"
    text = f"{location}: {severity}: {message}"
    if line := location.source_line():
        start = max(0, location.column - 1 - _LONGEST_SHOWN_LINE // 2) * (len(line) > _LONGEST_SHOWN_LINE)
        shown = printable(line[start : start + _LONGEST_SHOWN_LINE])
        text += f"\n{shown}\n{'^':>{max(1, min(location.column - start, len(shown) + 1))}}"
    if location.caller:
        is_instruction = not location.caller.line and location.caller.source_line()
        text += "\n" + describe(
            location.caller, "note", "in this instruction" if is_instruction else "called from here"
        )
    return text


class Error(Exception):
    """Something Lanewise refuses: where, why, and what would work.

    `related` holds further places, each with what happened there. `others` are errors found along with it.
    """

    others: tuple[Error, ...] = ()

    def __init__(
        self,
        message: str,
        location: Location | None = None,
        note: str | None = None,
        help: str | None = None,
        related: tuple[tuple[Location, str], ...] = (),
    ) -> None:
        super().__init__(message)
        self.message, self.location, self.note, self.help, self.related = (
            message,
            location,
            note,
            help,
            related,
        )

    def __str__(self) -> str:
        lines = [describe(self.location, "error", self.message)]
        lines += [describe(location, "note", text) for location, text in self.related]
        lines += [f"{label}: {text}" for label, text in (("note", self.note), ("help", self.help)) if text]
        return "\n".join([*lines, *map(str, self.others)])


class CompileError(Error):
    """A program that cannot be read, is not valid, or does not fit the chip."""


class KernelFault(Error):
    """A bug that showed while a kernel ran in the simulator."""

    kind: str = ""
    """A short, stable name for the check that found it, such as "global-race"."""
    workgroup: tuple[int, int, int] | None = None
    wave: int | None = None
    lane: int | None = None
    lacks_array: bool = False  # The access was through a pointer into none of the launch's arrays.


def printable(text: str) -> str:
    """With spaces for the characters that a terminal would obey, and for bytes that are not UTF-8."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def listed(items: Iterable[object], last: str = "and") -> str:
    """`a, b and c`, for messages."""
    words = [str(item) for item in items]
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def suggestion(word: str, known: list[str]) -> str | None:
    """Help text that names the known words nearest to a misspelt one."""
    from difflib import get_close_matches

    close = get_close_matches(word[:100], known, n=3)
    return f"did you mean {listed(close, 'or')}?" if close else None


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def unexpected(failure: Exception, location: Location | None, doing: str) -> CompileError:
    """The backstop that keeps a fault of ours located, and a Lanewise error."""
    if isinstance(failure, RecursionError):
        return CompileError(f"the program nests too deeply for {doing}", location)
    return CompileError(
        f"internal error in {doing}: {failure!r:.200}", location, help="please report this, with the input"
    )
