"""Seeded random kernels, each with a NumPy evaluation that is built beside its text.

A statement is a function of the values so far and of the mask of threads that run it.
"""

import random

import numpy as np

THREADS, SLOTS, TABLE = 128, 6, 97
_LDS = f"memref<{THREADS}xi32, #gpu.address_space<workgroup>>"
_THREAD = np.arange(THREADS, dtype=np.int32)

_INTEGER_OPS = {"addi": np.add, "subi": np.subtract, "muli": np.multiply, "xori": np.bitwise_xor}
_INTEGER_OPS |= {"andi": np.bitwise_and, "ori": np.bitwise_or, "maxsi": np.maximum, "minsi": np.minimum}
_BY_SMALL_NUMBER = {
    **{"shli": np.left_shift, "shrsi": np.right_shift, "remsi": np.fmod, "floordivsi": np.floor_divide},
    "shrui": lambda a, b: (a.view(np.uint32) >> b.view(np.uint32)).view(np.int32),
    "divui": lambda a, b: (a.view(np.uint32) // b.view(np.uint32)).view(np.int32),
    "ceildivsi": lambda a, b: (-(-a.astype(np.int64) // b)).astype(np.int32),
}
_FLOAT_OPS = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "maximumf": np.maximum}
_AFFINE_OPS = {"mod": np.mod, "floordiv": np.floor_divide, "ceildiv": lambda a, b: -(-a // b)}


class RandomKernel:
    """`text` takes the arrays of `arguments()`, and must leave them as `expected()` gives them."""

    def __init__(self, seed, wave=64, size=40):
        self.seed, self.wave, self.random = seed, wave, random.Random(seed)
        self.lines, self.steps, self.count, self.depth = [], [], 0, 0
        self.scope = {"i32": ["%tid"], "f32": [], "i1": []}
        self.load()
        self.to_float()
        self.compare()
        self.statements(size)
        for slot in range(SLOTS):
            self.store(slot)
        body = "\n".join(self.lines)
        self.text = f"""gpu.module @kernels {{
          gpu.func @main(%table: memref<?xi32>, %ints: memref<?x?xi32>, %floats: memref<{THREADS}x{SLOTS}xf32>,
                         %counters: memref<8xi32>) workgroup(%lds: {_LDS}) kernel {{
            %t = gpu.thread_id x
            %tid = arith.index_cast %t : index to i32
            {body}
            gpu.return
          }}
        }}"""

    def arguments(self):
        table = np.random.default_rng(self.seed).integers(-(2**31), 2**31, TABLE).astype(np.int32)
        outputs = [np.zeros((THREADS, SLOTS), dtype) for dtype in (np.int32, np.float32)]
        return [table, *outputs, np.zeros(8, np.int32)]

    def expected(self):
        arrays = self.arguments()
        values = dict(zip(["%table", "%ints", "%floats", "%counters"], arrays)) | {"%tid": _THREAD}
        with np.errstate(all="ignore"):
            _run(self.steps, values, np.ones(THREADS, bool))
        return arrays

    # Building blocks.

    def pick(self, type):
        recent = self.scope[type][-6:] if self.random.random() < 0.7 else self.scope[type]
        return self.random.choice(recent)

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def define(self, text, compute, *operands, type=None):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        self.steps.append(
            lambda values, _: values.update({name: compute(*[values[each] for each in operands])})
        )
        if type:
            self.scope[type].append(name)
        return name

    def constant(self, number, type="i32"):
        return self.define(f"arith.constant {number} : {type}", lambda: np.full(THREADS, number, np.int32))

    def index_below(self, bound):
        a = self.pick("i32")
        wide = self.define(f"arith.index_cast {a} : i32 to index", lambda a: a.astype(np.int64), a)
        return self.define(
            f"affine.apply affine_map<()[a] -> (a mod {bound})>()[{wide}]", lambda a: a % bound, wide
        )

    def statements(self, count):
        plain = [self.integer] * 3 + [
            self.by_small_number,
            self.affine,
            self.to_float,
            self.float,
            self.compare,
        ]
        plain += [self.select, self.load, self.vector, self.store, self.atomic]
        nested = [self.conditional, self.loop] * (self.depth < 3)
        together = [self.shuffle, self.shuffle, self.broadcast, self.exchange] * (self.depth == 0)
        for _ in range(count):
            self.random.choice(plain + nested + together)()

    def region(self, arguments=()):
        """Builds a body. Gives its steps, and the integer and the float that it yields."""
        outer = self.steps, self.scope
        self.steps, self.scope = [], {type: list(names) for type, names in self.scope.items()}
        for type, name in arguments:
            self.scope[type].append(name)
        self.depth += 1
        self.statements(self.random.randint(2, 6))
        self.depth -= 1
        steps, yielded = self.steps, (self.pick("i32"), self.pick("f32"))
        self.lines.append(f"scf.yield {', '.join(yielded)} : i32, f32")
        self.steps, self.scope = outer
        return steps, yielded

    def results(self):
        names = self.name(), self.name()
        return names, ", ".join(names)

    def publish(self, names):
        self.scope["i32"].append(names[0])
        self.scope["f32"].append(names[1])

    # Arithmetic.

    def integer(self):
        (op, rule), a, b = self.random.choice(list(_INTEGER_OPS.items())), self.pick("i32"), self.pick("i32")
        self.define(f"arith.{op} {a}, {b} : i32", rule, a, b, type="i32")

    def by_small_number(self):
        (op, rule), a = self.random.choice(list(_BY_SMALL_NUMBER.items())), self.pick("i32")
        b = self.constant(self.random.randint(1, 31))
        self.define(f"arith.{op} {a}, {b} : i32", rule, a, b, type="i32")

    def affine(self):
        (op, rule), a = self.random.choice(list(_AFFINE_OPS.items())), self.pick("i32")
        factor, divisor = self.random.randint(-9, 9), self.random.choice([2, 3, 7, 16, 100, 1024])
        wide = self.define(f"arith.index_cast {a} : i32 to index", lambda a: a.astype(np.int64), a)
        text = f"affine.apply affine_map<()[a, t] -> ((a * {factor} + t) {op} {divisor})>()[{wide}, %t]"
        result = self.define(text, lambda a: rule(a * factor + _THREAD, divisor), wide)
        self.define(
            f"arith.index_cast {result} : index to i32", lambda a: a.astype(np.int32), result, type="i32"
        )

    def to_float(self):
        a = self.pick("i32")
        narrow = self.define(f"arith.trunci {a} : i32 to i8", lambda a: a.astype(np.int8), a)
        self.define(f"arith.sitofp {narrow} : i8 to f32", lambda a: a.astype(np.float32), narrow, type="f32")

    def float(self):
        (op, rule), a, b = self.random.choice(list(_FLOAT_OPS.items())), self.pick("f32"), self.pick("f32")
        self.define(f"arith.{op} {a}, {b} : f32", rule, a, b, type="f32")

    def compare(self):
        type, op = self.random.choice([("i32", "cmpi slt"), ("f32", "cmpf olt")])
        a, b = self.pick(type), self.pick(type)
        self.define(f"arith.{op}, {a}, {b} : {type}", np.less, a, b, type="i1")

    def select(self):
        type = self.random.choice(["i32", "f32"])
        operands = self.pick("i1"), self.pick(type), self.pick(type)
        self.define(f"arith.select {', '.join(operands)} : {type}", np.where, *operands, type=type)

    # Memory.

    def load(self):
        at = self.index_below(TABLE)
        self.define(f"memref.load %table[{at}] : memref<?xi32>", np.take, "%table", at, type="i32")

    def vector(self):
        at, a, order = self.index_below(TABLE - 3), self.pick("i32"), self.random.choices(range(8), k=4)
        type = "vector<4xi32>"
        text = f"vector.load %table[{at}] : memref<?xi32>, {type}"
        loaded = self.define(text, lambda table, at: table[at[:, None] + np.arange(4)], "%table", at)
        splat = self.define(f"vector.broadcast {a} : i32 to {type}", lambda a: a[:, None].repeat(4, 1), a)
        text = f"vector.shuffle {loaded}, {splat} {order} : {type}, {type}"
        mixed = self.define(text, lambda a, b: np.hstack([a, b])[:, order], loaded, splat)
        text = f"vector.reduction <add>, {mixed} : {type} into i32"
        self.define(text, lambda a: a.sum(1, np.int32), mixed, type="i32")

    def store(self, slot=None):
        at = self.index_below(SLOTS) if slot is None else self.constant(slot, "index")
        for array, type, shape in (("%ints", "i32", "?x?"), ("%floats", "f32", f"{THREADS}x{SLOTS}")):
            value = self.pick(type)
            self.lines.append(f"memref.store {value}, {array}[%t, {at}] : memref<{shape}x{type}>")

            def step(values, mask, array=array, value=value):
                values[array][_THREAD[mask], values[at][mask]] = values[value][mask]

            self.steps.append(step)

    def atomic(self):
        at, a = self.index_below(8), self.pick("i32")
        self.lines.append(
            f"{self.name()} = memref.atomic_rmw addi {a}, %counters[{at}] : (i32, memref<8xi32>) -> i32"
        )
        self.steps.append(
            lambda values, mask: np.add.at(values["%counters"], values[at][mask], values[a][mask])
        )

    # Control flow.

    def conditional(self):
        condition, (names, results) = self.pick("i1"), self.results()
        self.lines.append(f"{results} = scf.if {condition} -> (i32, f32) {{")
        then, then_values = self.region()
        self.lines.append("} else {")
        otherwise, other_values = self.region()
        self.lines.append("}")

        def step(values, mask):
            _run(then, values, mask & values[condition])
            _run(otherwise, values, mask & ~values[condition])
            for name, a, b in zip(names, then_values, other_values):
                values[name] = np.where(values[condition], values[a], values[b])

        self.steps.append(step)
        self.publish(names)

    def loop(self):
        """Each thread has its own number of rounds."""
        rounds, zero, one = self.index_below(4), self.constant(0, "index"), self.constant(1, "index")
        starts, carried, (names, results) = (
            (self.pick("i32"), self.pick("f32")),
            self.results()[0],
            self.results(),
        )
        self.lines.append(
            f"{results} = scf.for {self.name()} = {zero} to {rounds} step {one} "
            f"iter_args({carried[0]} = {starts[0]}, {carried[1]} = {starts[1]}) -> (i32, f32) {{"
        )
        body, yielded = self.region(zip(["i32", "f32"], carried))
        self.lines.append("}")

        def step(values, mask):
            state = [values[start] for start in starts]
            for round in range(3):
                running = round < values[rounds]
                values.update(zip(carried, state))
                _run(body, values, mask & running)
                state = [np.where(running, values[new], old) for new, old in zip(yielded, state)]
            values.update(zip(names, state))

        self.steps.append(step)
        self.publish(names)

    # Across lanes.

    def shuffle(self):
        type, mode = self.random.choice(["i32", "f32"]), self.random.choice(["xor", "down", "idx"])
        a, distance, lane = self.pick(type), self.random.randrange(self.wave), _THREAD % self.wave
        source = {"xor": lane ^ distance, "down": lane + distance, "idx": lane * 0 + distance}[mode]
        offset, width, (names, results) = self.constant(distance), self.constant(self.wave), self.results()
        self.lines.append(f"{results} = gpu.shuffle {mode} {a}, {offset}, {width} : {type}")
        thread = _THREAD - lane + np.where(source < self.wave, source, lane)
        self.define(f"arith.select {names[1]}, {names[0]}, {a} : {type}", lambda a: a[thread], a, type=type)

    def broadcast(self):
        a, lane = self.pick("i32"), self.random.randrange(self.wave)
        text = f"gpu.subgroup_broadcast {a}, specific_lane {self.constant(lane)} : i32"
        self.define(text, lambda a: a[_THREAD - _THREAD % self.wave + lane], a, type="i32")

    def exchange(self):
        a, at = self.pick("i32"), self.index_below(THREADS)
        self.lines += ["gpu.barrier", f"memref.store {a}, %lds[%t] : {_LDS}", "gpu.barrier"]
        self.define(f"memref.load %lds[{at}] : {_LDS}", np.take, a, at, type="i32")


def _run(steps, values, mask):
    for step in steps:
        step(values, mask)
