"""Iterators, identity and changes to Python's objects: each gives Python's result, or an error at its line."""

import collections
import dataclasses
import functools
import itertools
import operator
import random

import numpy as np
import pytest

import lanewise as lw

OUTSIDE, TICKETS = iter(range(100)), itertools.count()


def in_kernel(function, numbers=(-1, 0, 1, 2, 3)):
    @lw.kernel(block=len(numbers))
    def apply(x: lw.Array[lw.i32], out: lw.Array[lw.i32]):
        out[lw.thread_id.x] = function(x[lw.thread_id.x])

    lw.simulate(apply, np.int32(numbers), out := np.zeros(len(numbers), np.int32), chip="gfx942", grid=1)
    return out.tolist()


def is_used_up(n):
    items = (n + k for k in range(3))
    return sum(items) * 100 + sum(items) + next(items, 7)


def reads_late(n):
    items = (n + k for k in range(3))
    n *= 2
    return next(items) * 10 + max(items)


def made_in_a_loop(n):
    total = 0
    for i in range(n):
        signs = itertools.cycle((i, -1))
        for _ in (1, 2, 3):
            total += next(signs)
    return total


def stops_early(n):
    seen = [0]

    def visit(k):
        seen[0] += 1
        return k == n

    return any(map(visit, (0, 1, 2))) + 10 * seen[0] + 100 * all(visit(k) for k in (1, 1)) + 1000 * seen[0]


def outlives_its_function(n):
    def multiples(step):
        return (step * k for k in (1, 2, 3))

    return functools.reduce(lambda a, b: a * 10 + b if a else b, itertools.accumulate(multiples(n)))


def counts_from_the_end(n):
    digits = [4, 5, 6, 7]
    return (lw.vector(digits) if isinstance(n, lw.LaneValue) else digits)[n - 1]


@dataclasses.dataclass
class Memo:
    size: int

    @functools.cached_property
    def twice(self):
        return 2 * self.size


def memoises(n):
    return n + (lambda memo: memo.twice)(Memo(4))


@pytest.mark.parametrize(
    "function",
    [
        is_used_up,
        reads_late,
        made_in_a_loop,
        stops_early,
        outlives_its_function,
        counts_from_the_end,
        memoises,
    ],
)
def test_the_result_is_pythons(function):
    assert in_kernel(function) == [function(n) for n in (-1, 0, 1, 2, 3)]


def next_in_a_loop(n):
    counter = itertools.count()
    for _ in range(4):
        n += next(counter)


def next_after_a_branch(n):
    items = iter((1, 2))
    return (next(items) if n else 0) + next(items)


def changes_in_place(n):
    weights = np.ones(2)
    weights += 1


class Box:
    def __init__(self):
        self.held = 0

    def put(self, value):
        self.held = value
        return value


def ticket():
    return next(TICKETS)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (next_in_a_loop, "where this iterator stands"),
        (next_after_a_branch, "where this iterator stands"),
        (lambda n: next(OUTSIDE), "from outside the kernel"),
        (lambda n: ticket(), "something else at each call"),
        (lambda n: n * random.random(), "changes a Random"),
        (lambda n: collections.deque((1, 2)).pop(), "pop changes a deque"),
        (lambda n: np.add(1, 2, out=np.ones(1)), "add changes a"),
        (lambda n: operator.iadd(np.ones(2), 1), "iadd changes a"),
        (lambda n: Box().put(5) if n else 0, "put changes a Box"),
        (changes_in_place, "x = x \\+ 1"),
        (lambda n: (n > 0) is True, "write =="),
        (lambda n: operator.is_(n > 0, True), "cannot run on the GPU"),
        (lambda n: len(set(n + 0 for _ in "ab")), "cannot run on the GPU"),  # noqa: C401
        (lambda n: 2**n, "negative power"),
        (lambda n: lw.arange(3)[n], "outside this vector"),
    ],
)
def test_what_would_differ_is_refused_at_its_line(function, message):
    with pytest.raises(lw.Error, match=message) as caught:
        in_kernel(function)
    assert caught.value.location.file == __file__


def test_a_parameter_changes_no_value():
    @lw.kernel(block=1)
    def widen(n: lw.i32, m: lw.u8, x: lw.Array[lw.i8], out: lw.Array[lw.i64]):
        out[0], out[1], out[2] = n, m, x[0]

    lw.simulate(widen, -(2**31), 255, np.int8([-3]), out := np.zeros(3, np.int64), chip="gfx942", grid=1)
    assert out.tolist() == [-(2**31), 255, -3]
    for source in widen, lw.compile(widen, chip="gfx942"):
        for wrong in (2**31, 0, np.int8([1])), (0, -1, np.int8([1])), (0, 0, np.uint8([200])):
            with pytest.raises(lw.Error, match="out of range|has dtype uint8"):
                lw.simulate(source, *wrong, out, chip="gfx942", grid=1)


def test_a_size_does_not_wrap():
    @lw.kernel(block=1)
    def size(x: lw.Strided[lw.u8, 3], out: lw.Array[lw.i32]):
        out[0] = x.size

    def size_of(*shape):
        lw.simulate(
            size, np.broadcast_to(np.uint8(0), shape), out := np.ones(1, np.int32), chip="gfx942", grid=1
        )
        return out[0]

    assert (size_of(1, 2**31 - 1, 1), size_of(2**20, 2**20, 0)) == (2**31 - 1, 0)
    with pytest.raises(lw.KernelFault, match="size of x"):
        size_of(2**16, 2**15, 1)
