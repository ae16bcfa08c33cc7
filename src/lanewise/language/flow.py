"""Branches and loops as blocks. Variables that differ between paths become block arguments where they meet."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple

from lanewise.dialects.llvm.attributes import Record
from lanewise.ir.attributes import TRUE
from lanewise.ir.core import Block, Value
from lanewise.ir.diagnostics import listed
from lanewise.language.context import Trace, Variables, refuse
from lanewise.language.conversion import number, to_type
from lanewise.language.dtypes import Literal, ValueType, common_dtype
from lanewise.language.iterators import Cursor
from lanewise.language.values import (
    Composite,
    FixedList,
    Fragment,
    LaneValue,
    Number,
    Unset,
    describe,
    span_of,
)

_Passed = dict[Value, tuple[object, ValueType]]  # for each argument of a block
Sample = tuple[object, Variables]  # what a variable holds on one path, with that path's other variables
_MOST_ATTEMPTS = 8
_NO_UNROLLING = Record("loop_annotation", (("unroll", Record("loop_unroll", (("disable", TRUE),))),))


class Variable(NamedTuple):
    scope: object
    name: str


class _Path(NamedTuple):
    block: Block
    variables: Variables


class Join:
    """A place that paths lead to."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._paths: list[_Path] = []

    @property
    def paths(self) -> list[_Path]:
        """Without those from an attempt at a loop that was taken back."""
        return [path for path in self._paths if path.block.parent]

    def jump(self) -> None:
        """End the current path here."""
        trace = self.trace
        if trace.reachable:
            self._paths.append(_Path(trace.b.block, trace.variables))
            trace.reachable = False

    def enter(self) -> bool:
        """Go on from here; false if no path leads here."""
        self.jump()
        trace, paths = self.trace, self.paths
        if len(paths) == 1:
            _resume(trace, *paths[0])
        elif paths:
            meeting = _Meeting(trace, {})
            for key in dict.fromkeys(key for path in paths for key in path.variables):
                meeting.add(key, [(path.variables.get(key, _MISSING), path.variables) for path in paths])
            for path in paths:
                meeting.connect(path)
            _resume(trace, meeting.block, meeting.variables)
        return bool(paths)


def _resume(trace: Trace, block: Block, variables: Variables) -> None:
    trace.b.block, trace.variables, trace.reachable = block, variables, True


def branch(trace: Trace, condition: LaneValue | bool, yes: Join, no: Join) -> None:
    if not isinstance(condition, LaneValue):
        return (yes if condition else no).jump()
    blocks, variables = [trace.region.append(Block()) for _ in range(2)], trace.variables
    trace.b.cf.cond_br(condition.ir, true_dest=blocks[0], false_dest=blocks[1])
    for block, join in zip(blocks, (yes, no)):
        _resume(trace, block, dict(variables))
        join.jump()


def loop(
    trace: Trace, iterate: Callable[[Join], None], assigned: Collection[Hashable], stays_a_loop: bool = False
) -> None:
    """Trace a loop whose body jumps to the join it is given in order to go round again.

    What the loop carries, and in which type, shows only at its end. So the body is traced on a guess, that it
    carries just what it assigns, and traced again if that was wrong.
    """
    start = _Path(trace.b.block, trace.variables)
    trace.loops += 1
    samples = {key: [(start.variables[key], start.variables)] for key in assigned if key in start.variables}
    location = trace.b.location
    for _ in range(_MOST_ATTEMPTS):
        first_block, header = len(trace.region.blocks), _Meeting(trace, dict(start.variables), in_loop=True)
        for key, found in samples.items():
            header.add(key, found, always=key in assigned)
        _resume(trace, header.block, dict(header.variables))
        iterate(again := Join(trace))
        trace.b.location = location
        misfits = [
            (key, path) for path in again.paths for key in start.variables if not header.takes(key, path)
        ]
        if not misfits:
            for path in (start, *again.paths):
                header.connect(path)
            for path in again.paths if stays_a_loop else ():
                path.block.ops[-1].attrs["loop_annotation"] = _NO_UNROLLING
            trace.reachable = False
            return
        for key, path in misfits:
            found = samples.setdefault(key, [(start.variables[key], start.variables)])
            found.append((path.variables.get(key, _MISSING), path.variables))
        for block in trace.region.blocks[first_block:]:
            block.parent = None
        del trace.region.blocks[first_block:]
    raise refuse(
        f"the type of {_name(misfits[0][0])} keeps changing in this loop", help="convert it to one type"
    )


_MISSING = object()


def _name(key: Hashable) -> str:
    assert isinstance(key, (Variable, FixedList, Cursor))
    return key.name


def _same(first: object, second: object) -> bool:
    plain = type(first) is type(second) and isinstance(first, (int, float, str, range))
    return first is second or (plain and repr(first) == repr(second))


def _numbers(values: list[object]) -> list[Number]:
    return [value for value in values if isinstance(value, Number)]


def _frame_and_parts(value: object, variables: Variables) -> tuple[Hashable, tuple[object, ...]]:
    if isinstance(value, Composite):
        return value.frame, value.parts
    parts = variables.get(value) if isinstance(value, FixedList) else value
    kind: type = type(value)
    return ((kind, len(parts)), parts) if isinstance(parts, tuple) else (None, ())


def _joint_type(given: list[object]) -> ValueType | None:
    """Python numbers adapt, and integers widen. Floats of two types have none: that would change results."""
    if len(values := _numbers(given)) < len(given):
        return None
    types = {value.type for value in values if isinstance(value, LaneValue)}
    lengths = {type.length for type in types} or {None}
    if len(lengths) > 1 or (len(types) > 1 and any(type.dtype.is_float for type in types)):
        return None
    literals = [value for value in values if not isinstance(value, LaneValue)]
    dtype = common_dtype(sorted((type.dtype for type in types), key=repr), literals)
    return ValueType(dtype, lengths.pop()) if dtype else None


def _how_to_agree(values: list[object]) -> str:
    if any(value is None for value in values):
        return "give a number on every path; a function that ends without `return` gives None"
    if all(isinstance(value, Composite) and not isinstance(value, Fragment) for value in values):
        return "make them parts of one array, and choose the index, as in tiles[step % 2]"
    if all(isinstance(value, (LaneValue, Literal, Fragment)) for value in values):
        return "give it one type, as in lw.f32(x), or use two names"
    return "only numbers can depend on the path: use it inside the branch, or loop with lw.unroll"


class _Meeting:
    """A block where paths meet, and what each variable holds from there on."""

    def __init__(self, trace: Trace, variables: Variables, in_loop: bool = False) -> None:
        self.trace, self.variables, self.in_loop = trace, variables, in_loop
        self.block = trace.region.append(Block())
        self._merged_keys: set[Hashable] = set()
        self._new_lists: dict[FixedList, list[FixedList]] = {}  # with what each stands for on each path

    def add(self, key: Hashable, samples: list[Sample], always: bool = False) -> None:
        """With `always`, a number gets a block argument even if it is the same on the paths seen so far."""
        first = samples[0][0]
        if not always and all(value is first for value, _ in samples):
            self.variables[key] = first
        elif not isinstance(key, FixedList) or all(value is not _MISSING for value, _ in samples):
            self.variables[key] = self._merge(_name(key), samples, always)
            self._merged_keys.add(key)

    def _merge(self, name: str, samples: list[Sample], always: bool) -> object:
        values = [value for value, _ in samples]
        first = values[0]
        if isinstance(first, Composite) and not isinstance(first, Fragment):
            always = False  # A view keeps the sizes that are known, unless they really change.
        if all(_same(first, value) for value in values) and (not always or isinstance(first, FixedList)):
            return first
        if any(value is _MISSING for value in values):
            return Unset(
                f"{name} is set on only some of the paths that lead here",
                f"give {name} a value before the branch or loop",
            )
        if unset := next((value for value in values if isinstance(value, Unset)), None):
            return unset
        if type := _joint_type(values):
            ends = (
                []
                if self.in_loop or type.dtype.is_float
                else [end for value in _numbers(values) for end in span_of(value)]
            )
            return LaneValue(
                self.block.add_argument(type.ir), type.dtype, (min(ends), max(ends)) if ends else None
            )
        frames, parts = zip(*(_frame_and_parts(*sample) for sample in samples))
        if frames[0] is not None and all(frame == frames[0] for frame in frames):
            rows = [[(part, sample[1]) for part, sample in zip(row, samples)] for row in zip(*parts)]
            return self._rebuild(values, [self._merge(name, row, always) for row in rows])
        if all(_same(first, value) for value in values):
            return first
        where = "before and after a step of the loop" if self.in_loop else "on the paths that lead here"
        kinds = listed(dict.fromkeys(map(describe, values)))
        return Unset(f"{name} differs {where}: it is {kinds}", _how_to_agree(values))

    def _merged_list(self, sources: list[FixedList], items: list[object]) -> FixedList:
        merged = FixedList(items, self.variables)
        merged.twins = {twin for each in sources for twin in (each, *each.twins)} - self._new_lists.keys()
        for other, theirs in self._new_lists.items():
            if any(mine is each or mine in each.twins for mine, each in zip(sources, theirs)):
                merged.twins.add(other)
        for twin in merged.twins:
            twin.twins.add(merged)
        self._new_lists[merged] = sources
        return merged

    def _rebuild(self, values: list[object], parts: list[object]) -> object:
        if isinstance(first := values[0], FixedList):
            return self._merged_list([each for each in values if isinstance(each, FixedList)], parts)
        if isinstance(first, Composite):
            return next((part for part in parts if isinstance(part, Unset)), None) or first.with_parts(parts)
        assert isinstance(first, tuple)
        return tuple.__new__(type(first), parts)

    def takes(self, key: Hashable, path: _Path, passed: _Passed | None = None) -> bool:
        """Whether what a path holds fits what was settled for here. `passed` gains the block's arguments."""
        expected, actual = self.variables[key], path.variables.get(key, _MISSING)
        if key not in self._merged_keys:
            return expected is actual or self._fits(expected, actual, path, {})
        return self._fits(expected, actual, path, {} if passed is None else passed)

    def _fits(self, expected: object, actual: object, path: _Path, passed: _Passed) -> bool:
        if isinstance(expected, LaneValue) and expected.ir.owner is self.block:
            passed[expected.ir] = actual, expected.type
            return _joint_type([expected, actual]) == expected.type
        frame, parts = _frame_and_parts(expected, self.variables)
        if frame is None or (isinstance(expected, FixedList) and expected not in self._new_lists):
            return isinstance(expected, Unset) or _same(expected, actual)
        actual_frame, actual_parts = _frame_and_parts(actual, path.variables)
        return frame == actual_frame and all(
            self._fits(*pair, path, passed) for pair in zip(parts, actual_parts)
        )

    def connect(self, path: _Path) -> None:
        passed: _Passed = {}
        for key in self._merged_keys:
            self.takes(key, path, passed)
        _resume(self.trace, *path)
        # An argument that nothing is passed to belongs to a value that turned out unusable.
        self.block.args = [argument for argument in self.block.args if argument in passed]
        given = [passed[argument] for argument in self.block.args]
        self.trace.b.cf.br([to_type(number(value), type).ir for value, type in given], dest=self.block)
