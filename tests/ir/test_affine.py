"""Affine expressions are simplified as they are read, which must keep their values."""

import random

import pytest

import lanewise as lw

OPERATORS = {"+": "+", "-": "-", "*": "*", "mod": "%", "floordiv": "//", "ceildiv": "//"}


def expression(rng, depth):
    """The same in MLIR and in Python."""
    if not depth:
        return (rng.choice(["i", "j", "n", str(rng.randint(-8, 8))]),) * 2
    word, left = rng.choice(list(OPERATORS)), expression(rng, depth - 1)
    amount = str(rng.choice([1, 2, 3, 4, 8, 12] + [0, -1, -4] * (word == "*")))
    right = expression(rng, rng.randrange(depth)) if word in "+-" else (amount, amount)
    sign = "-" * (word == "ceildiv")
    return f"({left[0]} {word} {right[0]})", f"({sign}({sign}({left[1]}) {OPERATORS[word]} ({right[1]})))"


def read(text):
    return lw.parse(f"module attributes {{a.a = {text}}} {{}}").attrs["a.a"]


@pytest.mark.parametrize("depth", [2, 3, 5])
def test_a_map_keeps_its_values_when_read_and_printed(depth):
    rng = random.Random(depth)
    for _ in range(500):
        mlir, python = expression(rng, depth)
        map = read(f"affine_map<(i, j)[n] -> ({mlir})>")
        again = read(map.text)
        for _ in range(4):
            values = {name: rng.randint(-50, 50) for name in "ijn"}
            at = list(values.values())
            assert map.evaluate(at) == again.evaluate(at) == [eval(python, values)], mlir
