"""A kernel means what Python means: each function here also runs as plain Python, for the expected values."""

import functools
import random
import runpy
from typing import NamedTuple

import numpy as np
import pytest

import lanewise as lw

LANES = 64


def agrees_with_python(function, chip="gfx942", low=-40, high=40, seed=0):
    @lw.kernel(block=LANES)
    def apply(x: lw.Array[lw.i32], y: lw.Array[lw.i32], out: lw.Array[lw.i32]):
        i = lw.thread_id.x
        out[i] = function(x[i], y[i])

    x, y = np.random.default_rng(seed).integers(low, high, (2, LANES), dtype=np.int32)
    out = np.zeros(LANES, np.int32)
    lw.simulate(apply, x, y, out, chip=chip, grid=1)
    assert out.tolist() == [int(function(a, b)) for a, b in zip(x.tolist(), y.tolist())]


def branches(x, y):
    if x > y:
        z = x - y
    elif x < -20:
        return 7
    else:
        z = 3
    return z * 2


def collatz(x, y):
    x, steps = abs(x) + 1, 0
    while x != 1:
        x = x // 2 if x % 2 == 0 else 3 * x + 1
        steps += 1
    return steps


def breaks_and_continues(x, y):
    total = 0
    for i in range(x):
        if i % 3 == 0:
            continue
        if i > y:
            break
        total += i
    else:
        total = -total
    return total


def any_step(x, y):
    total = last = 0
    if y % 7 != 3:
        for last in range(x, y, y % 7 - 3):
            total = total * 3 % 1001 + last
    return total + last


def return_from_nested_loops(x, y):
    for i in range(1, 9):
        j = 0
        while True:
            j += 1
            if i * j == x:
                return i * 100 + j
            if j >= i:
                break
    return y


def and_or_give_operands(x, y):
    return (x % 3 and y) + (x % 4 or y) * 100 + (not x % 5)


def short_circuit_guards_division(x, y):
    y %= 3
    return 1 if y != 0 and x // y > 2 or -5 < x <= y < 2 else 0


def lists_alias(x, y):
    def bump(items, position, amount):
        if amount > 0:
            items[position] += amount

    items = [0, 1, 2]
    twin = items
    for step in range(y % 5):
        bump(items, 1, x - step)
        twin[2] *= 2
    return sum(item * weight for item, weight in zip(items, (1, 10, 100)))


def lists_rebuilt_in_a_loop(x, y):
    grid = [[row + col for col in range(2)] for row in range(2)]
    for _ in range(x % 4):
        grid = [[item * 2 + y for item in row] for row in grid]
        grid[0][1] -= 1
    first, *rest = grid[0] + grid[1]
    return first - sum(rest)


def swaps(x, y):
    a, b = abs(x), abs(y)
    while b:
        a, b = b, a % b
    return a


def closures(x, y):
    count = 0

    def tick(amount=1):
        nonlocal count
        count += amount

    for _ in range(x % 6):
        tick()
        if y > 0:
            tick(amount=y)
    return (lambda extra: count + extra)(5)


def unrolled_with_exits(x, y):
    found = -1
    for position, limit in enumerate((-30, -10, 0, 25)):
        if position == 1:
            continue
        if x < limit:
            found = position
            break
    return found + 10 * (y in (1, 2, 3, x))


def lists_swapped_in_a_loop(x, y):
    def zeros(count):
        return [0] * count

    now, later = [x, y], zeros(2)
    for _ in range(x % 5):
        later[0], later[1] = now[1], now[0] + now[1]
        now, later = later, now
    return now[0] - 3 * later[1]


def fresh_rows(count):
    return [[0, 1] for _ in range(count)]


def lists_from_a_plain_function(x, y):
    rows = fresh_rows(2)
    rows[1][0] += x
    return sum(rows[0] + rows[1]) + (rows[0] == [0, 1]) + (rows[0] == (0, 1)) + [4, 5].index(5)


def membership_of_ranges(x, y):
    return (x in range(10**9)) + 2 * (x in range(30, -30, -4)) + 4 * (y not in range(x, 20, y % 5 + 1))


def functions_as_values(x, y):
    def adders(amount):
        return [lambda value, step=step: value * amount + step for step in (1, 2)]

    doubled = [last := each * 2 for each in map(lambda add: add(x), adders(y))]  # noqa: C417
    return functools.reduce(lambda a, b: a * 3 + b, doubled) + last


class Pair(NamedTuple):
    low: int
    high: int


def named_tuples(x, y):
    pair = Pair(x, 2)
    for _ in range(y % 4):
        pair = pair._replace(high=pair.high * 2 + pair.low)
    return pair.high


def builtins(x, y):
    quotient, rest = divmod(x, abs(y) + 1)
    return max(x, y, 3) - min([x, y]) + quotient * rest + any([x > 30, y > 30]) + pow(x, 2) + int(x / 4)


@pytest.mark.parametrize(
    "function",
    [
        *(branches, collatz, breaks_and_continues, any_step, return_from_nested_loops, and_or_give_operands),
        *(short_circuit_guards_division, lists_alias, lists_rebuilt_in_a_loop, swaps, closures),
        *(unrolled_with_exits, builtins, lists_swapped_in_a_loop, lists_from_a_plain_function),
        *(membership_of_ranges, functions_as_values, named_tuples),
    ],
)
def test_control_flow_means_what_python_means(function):
    agrees_with_python(function)


def test_a_range_near_the_top_of_i32_does_not_wrap():
    def count(x, y):
        steps = 0
        for _ in range(2147483600 + x, 2147483647, 20):
            steps += 1
        return steps

    agrees_with_python(count, "gfx1100")


# Each gives Python's result, or is refused where a run-time branch or loop would decide how far an iterator has come.
STATEFUL_FORMS = [
    "any(blend(v, {1}) > 9 for v in ({0}, x, y))",
    "all(blend({0}, v) for v in row)",
    "{0} in (blend(v, 2) for v in (y, {1}))",
    "sum(a * b % 7 for a, b in zip(row, ({0}, {1}, 3)))",
    "max(map(blend, row, ({0}, {1})))",
    "next(iter([{0}, {1}]))",
    "({0} is None) + (row is row)",
    "sum(itertools.islice(itertools.cycle(({0}, {1})), 3))",
    "next(late, {0})",
    "next(numbers) * 3",
]


def random_function(rng, stateful=False):
    def expression(depth=2):
        if not depth:
            return rng.choice(["x", "y", "z", "row[0]", "row[1]", str(rng.randint(-9, 9))])
        left, right = expression(depth - 1), expression(depth - 1)
        forms = [f"{left} {op} {right}" for op in ("+", "-", "&", "^", "|", "and", "or")]
        forms += [f"{left} // ({right} | 1)", f"{left} % ({right} | 1)", f"{left} >> ({right} & 63)"]
        forms += [f"{left} * {right} % 97", f"{left} if {condition()} else {right}", f"min({left}, {right})"]
        forms += [f"blend({left}, {right})"]
        if stateful and depth > 1:
            forms = rng.choice([forms, forms, [form.format(left, right) for form in STATEFUL_FORMS]])
        return f"({rng.choice(forms)})"

    def condition():
        return f"{expression(0)} {rng.choice(['<', '>=', '!=', '&'])} {expression(0)}"

    def block(depth, in_loop):
        lines = []
        for _ in range(rng.randint(1, 3)):
            kind = rng.choice(["set", "set", "if", "for", "while", "exit"] if depth else ["set"])
            if kind == "set":
                lines.append(f"{rng.choice(['x', 'y', 'z', 'row[0]', 'row[1]'])} = {expression()} % 101 - 50")
            elif kind == "exit":
                exits = [f"return {expression(1)}"] + ["break", "continue"] * in_loop
                lines += [f"if {condition()}:", f"    {rng.choice(exits)}"]
            else:
                bound, counter = f"{expression(1)} % 5", f"count{depth}"
                numbers = [f"range({bound})", f"range(4, {bound}, -2)", f"range({bound}, 7, 3)", "(x, 3)"]
                *setup, head = {
                    "if": [f"if {condition()}:"],
                    "for": [f"for z in {rng.choice(numbers)}:"],
                    "while": [f"{counter} = 0", f"while ({counter} := {counter} + 1) < 4 and {condition()}:"],
                }[kind]
                lines += [
                    *setup,
                    head,
                    *(f"    {line}" for line in block(depth - 1, in_loop or kind != "if")),
                ]
                if rng.random() < 0.5:
                    lines += ["else:", *(f"    {line}" for line in block(depth - 1, in_loop))]
        return lines

    body = [
        "z, row = 1, [2, y]",
        "def blend(a, b):",
        "    if a < b:",
        "        return a",
        "    row[1] = (row[1] + b) % 53",
        "    return b - z",
        "numbers, late = itertools.count(5), (z + v for v in row)",
        *[line for depth in ((0, 1, 0) if stateful else (3, 3)) for line in block(depth, False)],
        "return x + y * 3 + z * 5 + row[0] - row[1]",
    ]
    return "import itertools\ndef function(x, y):\n" + "".join(f"    {line}\n" for line in body)


def loaded(text, folder):
    (path := folder / "program.py").write_text(text)
    return runpy.run_path(str(path))["function"]


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_agree_with_python(seed, tmp_path):
    function = loaded(random_function(random.Random(seed)), tmp_path)
    agrees_with_python(function, ("gfx942", "gfx1100")[seed % 2], seed=seed)


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 80), marks=pytest.mark.slow)], ids=str)
def test_random_programs_with_iterators_agree_with_python_or_are_refused(seeds, tmp_path):
    refused = 0
    for seed in seeds:
        (folder := tmp_path / str(seed)).mkdir()
        try:
            agrees_with_python(loaded(random_function(random.Random(seed), stateful=True), folder), seed=seed)
        except lw.CompileError as error:
            assert "where this iterator stands" in str(error)
            refused += 1
    assert refused <= len(seeds) / 2


def test_unroll_is_a_range_that_can_be_used_twice():
    @lw.kernel(block=1)
    def digits(out: lw.Array[lw.i32]):
        steps, number = lw.unroll(1, 4), 0
        for step in (*steps, *reversed(steps), len(steps), len(out)):
            number = number * 10 + step
        out[0] = number

    lw.simulate(digits, out := np.zeros(5, np.int32), chip="gfx942", grid=1)
    assert out[0] == 12332135


def test_no_unroll_keeps_a_short_loop():
    def stores(numbers):
        @lw.kernel(block=64)
        def fill(out: lw.Array[lw.i32, 2]):
            for row in numbers(5):
                out[row, lw.thread_id.x] = row

        return lw.compile(fill, chip="gfx942").asm.count("global_store")

    assert (stores(range), stores(lw.no_unroll)) == (5, 1)


def test_early_return_ends_only_its_own_thread():
    @lw.kernel(block=LANES)
    def odd_ones(out: lw.Array[lw.i32]):
        i = lw.thread_id.x
        if i % 2 == 0:
            return
        out[i] = i

    out = np.full(LANES, -1, np.int32)
    lw.simulate(odd_ones, out, chip="gfx942", grid=1)
    assert out.tolist() == [i if i % 2 else -1 for i in range(LANES)]


def test_a_literal_carried_by_a_loop_takes_the_type_of_the_body():
    @lw.kernel(block=1)
    def total(x: lw.Array[lw.f64], out: lw.Array[lw.f64]):
        acc = 0
        for i in range(x.shape[0]):
            acc += x[i]
        out[0] = acc

    x, out = np.array([1, 2**-40, 0.1]), np.zeros(1)
    lw.simulate(total, x, out, chip="gfx942", grid=1)
    assert out[0] == 1 + 2**-40 + 0.1
