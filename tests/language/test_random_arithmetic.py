"""Random expressions on integers of every width, against Python's integers wrapped by the documented rules.

Each also runs as LLVM leaves it, which shows a promise of no overflow that the language should not have made.
"""

import operator
import random

import numpy as np
import pytest

import lanewise as lw
from lanewise.language.known_bits import known_bits

TYPES = (lw.i8, lw.u8, lw.i16, lw.u16, lw.i32, lw.u32, lw.i64)
LANES, EXPRESSIONS = 64, 12
SHIFTS = (operator.lshift, operator.rshift)
DIVISIONS = (operator.floordiv, operator.mod)
OPERATORS = (operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor, min, max)


def wrapped(number, dtype):
    return (number - dtype.min) % 2**dtype.bits + dtype.min


def random_expression(rng, depth):
    """A function for the kernel, one for Python, and the type."""
    if not depth:
        which = rng.randrange(3)
        return (lambda given: given[which]), (lambda given: given[which]), lw.i32
    kernel, python, dtype = random_expression(rng, depth - 1)
    if rng.random() < 0.25:
        new, change = rng.choice(TYPES), rng.choice([operator.pos, operator.neg, operator.invert, abs])
        return (
            lambda given: new(change(kernel(given))),
            lambda given: wrapped(wrapped(change(python(given)), dtype), new),
            new,
        )
    op = rng.choice([*OPERATORS, *SHIFTS, *DIVISIONS])
    if op in SHIFTS or rng.random() < 0.5:
        choices = (
            [0, 1, 3, 7, 30, 40] if op in SHIFTS else [1, 2, 3, 16, 48, 100, -1, -8, dtype.max, dtype.min]
        )
        constant = rng.choice([each for each in choices if dtype.min <= each <= dtype.max])
        constant += op in DIVISIONS and not constant
        other, other_python, result = (lambda given: constant), (lambda given: constant), dtype
    else:
        other, other_python, kind = random_expression(rng, rng.randrange(depth))
        result = next(each for each in TYPES if each.numpy == np.promote_types(dtype.numpy, kind.numpy))

    def in_kernel(given):
        left, right = kernel(given), other(given)
        return lw.where(right == 0, 5, op(left, right)) if op in DIVISIONS else op(left, right)

    def in_python(given):
        left, right = python(given), other_python(given)
        return 5 if op in DIVISIONS and right == 0 else wrapped(op(left, right), result)

    return in_kernel, in_python, result


@pytest.mark.parametrize("seed", range(8))
def test_random_expressions_agree_with_python(seed, tmp_path):
    rng = random.Random(seed)
    expressions = [random_expression(rng, 5) for _ in range(EXPRESSIONS)]

    @lw.kernel(block=LANES)
    def apply(x: lw.Array[lw.i32], out: lw.Array[lw.i64]):
        i = lw.thread_id.x
        for number, (function, _, dtype) in enumerate(expressions):
            value = function((i, x[i], x[LANES + i]))
            assert value.dtype is dtype
            ones, unknown = known_bits(value)  # Swizzled arrays rely on these.
            assert lw.i64(value) & ~unknown == ones
            out[number * LANES + i] = value

    edges = [0, 1, -1, 2, 127, -128, 255, lw.i32.min, lw.i32.max]
    x = [rng.choice([rng.choice(edges), rng.randint(lw.i32.min, lw.i32.max)]) for _ in range(2 * LANES)]
    expected = [python((i, x[i], x[LANES + i])) for _, python, _ in expressions for i in range(LANES)]
    x, out = np.array(x, np.int32), np.zeros(len(expected), np.int64)
    lw.simulate(apply, x, out, chip="gfx942", grid=1)
    assert out.tolist() == expected

    (optimised := tmp_path / "apply.ll").write_text(lw.compile(apply, chip="gfx942").llvm_ir)
    out[:] = 0
    descriptors = [field for array in (x, out) for field in (array, array, 0, len(array), 1)]
    lw.simulate(optimised, *descriptors, chip="gfx942", grid=1, block=LANES)
    assert out.tolist() == expected
