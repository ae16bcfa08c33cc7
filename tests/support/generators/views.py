"""Seeded chains of memref views that end in a transfer, with NumPy's account of which elements it moves."""

from math import prod

import numpy as np

from support.arrays import shaped

SHAPE = (4, 6, 8)


def _listed(items):
    return f"[{', '.join(map(str, items))}]"


class ViewChain:
    """`places` holds the number in the whole array of each element of the current view."""

    def __init__(self, seed):
        self.rng, self.lines = np.random.default_rng(seed), []
        self.name, self.places = "%x", np.arange(prod(SHAPE)).reshape(SHAPE)
        self.sizes, self.strides, self.offset = list(SHAPE), [48, 8, 1], 0  # None where the type does not say
        self.type = shaped("memref", SHAPE, "i32")
        for _ in range(self.rng.integers(1, 5)):
            self.rng.choice(
                [self.subview, self.subview, self.transpose, self.forget, self.expand, self.collapse]
            )()

    def fresh(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def index(self, number):
        return self.fresh(f"arith.constant {number} : index")

    def view(self, text, places, sizes, strides, offset, word="to"):
        layout = f"strided<{_listed(strides)}, offset: {offset}>"
        type = shaped("memref", sizes, f"i32, {layout}").replace("None", "?")
        self.name = self.fresh(f"{text} : {self.type} {word} {type}")
        self.places, self.sizes, self.strides, self.offset, self.type = places, sizes, strides, offset, type

    def maybe(self, numbers):
        return [None if self.rng.random() < 0.25 else number for number in numbers]

    def subview(self):
        starts = [int(self.rng.integers((size + 1) // 2)) for size in self.places.shape]
        steps = self.rng.choice([1, 1, 2], len(starts)).tolist()
        places = self.places[tuple(slice(start, None, step) for start, step in zip(starts, steps))]
        real = starts, places.shape, steps
        stated = list(map(self.maybe, real))
        lists = [
            _listed(self.index(n) if s is None else n for s, n in zip(*pair)) for pair in zip(stated, real)
        ]
        strides = list(map(_times, self.strides, stated[2]))
        terms = [self.offset, *map(_times, self.strides, stated[0])]
        offset, sizes = None if None in terms else sum(terms), stated[1]
        if sizes[0] == 1 and sizes[1:2] not in ([], [1]):
            places, sizes, strides = places[0], sizes[1:], strides[1:]
        self.view(f"memref.subview {self.name}{''.join(lists)}", places, sizes, strides, offset)

    def transpose(self):
        order = self.rng.permutation(self.places.ndim)
        before, after = (", ".join(f"d{axis}" for axis in axes) for axes in (sorted(order), order))
        sizes, strides = ([part[axis] for axis in order] for part in (self.sizes, self.strides))
        text = f"memref.transpose {self.name} ({before}) -> ({after})"
        self.view(text, self.places.transpose(order), sizes, strides, self.offset)

    def forget(self):
        self.view(
            f"memref.cast {self.name}", self.places, self.maybe(self.sizes), self.maybe(self.strides), None
        )

    def expand(self):
        first, *others = self.places.shape
        if first % 2 or None in self.sizes:
            return
        sizes, groups = [first // 2, 2, *others], [[0, 1], *([axis + 2] for axis in range(len(others)))]
        text = f"memref.expand_shape {self.name} {groups} output_shape {sizes}"
        strides = [_times(self.strides[0], 2), *self.strides]
        self.view(text, self.places.reshape(sizes), sizes, strides, self.offset, "into")

    def collapse(self):
        sizes, strides = self.sizes, self.strides
        if len(sizes) < 2 or None in sizes + strides or 1 in sizes or strides[0] != strides[1] * sizes[1]:
            return
        sizes, groups = (
            [sizes[0] * sizes[1], *sizes[2:]],
            [[0, 1], *([axis] for axis in range(2, len(sizes)))],
        )
        text = f"memref.collapse_shape {self.name} {groups}"
        self.view(text, self.places.reshape(sizes), sizes, strides[1:], self.offset, "into")

    def transfer(self):
        """A body that copies a tile of `%x` to `%out` and negates it, its places (-1 if left out), and its corner."""
        rng, rank = self.rng, self.places.ndim
        axes = rng.permutation(rank)[: rng.integers(1, rank + 1)][:3].tolist()
        shape, starts = (
            rng.integers(1, 4, len(axes)).tolist(),
            [int(rng.integers(n)) for n in self.places.shape],
        )
        order = np.argsort(axes)
        mask = rng.random([shape[axis] for axis in order]) < 0.8
        padded = np.pad(self.places, (0, 3), constant_values=-1)
        window = [slice(at, at + shape[axes.index(n)]) if n in axes else at for n, at in enumerate(starts)]
        moved = np.where(mask, padded[tuple(window)], -1).transpose(np.argsort(order))
        inside = [starts[axis] + size <= self.places.shape[axis] for axis, size in zip(axes, shape)]
        dims = [", ".join(f"d{axis}" for axis in each) for each in (range(rank), axes)]
        attrs = f"{{permutation_map = affine_map<({dims[0]}) -> ({dims[1]})>, in_bounds = {inside}}}".lower()
        place, tile = self.name + _listed([*map(self.index, starts)]), shaped("vector", shape, "i32")
        flags = self.fresh(
            f"arith.constant dense<{mask.tolist()}> : {shaped('vector', mask.shape, 'i1')}".lower()
        )
        moves = f"""
            %pad = arith.constant -1 : i32
            %one = memref.load {place} : {self.type}
            memref.store %one, %first[] : !first
            %tile = vector.transfer_read {place}, %pad, {flags} {attrs} : {self.type}, {tile}
            vector.store %tile, %out{_listed(["%c0"] * len(shape))} : !out, {tile}
            %zero = arith.constant dense<0> : {tile}
            %negated = arith.subi %zero, %tile : {tile}
            vector.transfer_write %negated, {place}, {flags} {attrs} : {tile}, {self.type}"""
        return "\n".join([*self.lines, moves]), moved, self.places[tuple(starts)]


def _times(left, right):
    return 0 if 0 in (left, right) else None if None in (left, right) else left * right
