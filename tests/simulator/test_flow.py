"""Control flow, against a plain interpreter that runs one thread at a time."""

import itertools
import operator
import random
from typing import NamedTuple

import numpy as np
import pytest
from support.harness import llvm, run

import lanewise as lw

VARIABLES = ("a", "b", "u", "v", "steps")
OPERATIONS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "xor": operator.xor}
ALL_I32 = ", ".join(["i32"] * len(VARIABLES))


class Block(NamedTuple):
    updates: list
    swaps: bool
    tested: str
    bit: int
    taken: int
    otherwise: int


class RandomGraph:
    """Blocks that pass variables along random edges. `u` and `v` start uniform, and `steps` ends every loop."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.count = self.rng.randint(3, 10)
        self.blocks = [self.random_block(number) for number in range(self.count)]

    def random_block(self, number):
        rng = self.rng
        updates = [
            (
                target,
                rng.choice(["add", *OPERATIONS]),
                rng.choice([*("abuv" if target in "ab" else "uv"), 5, 11]),
            )
            for target in rng.sample("abuv", rng.randint(0, 3))
        ]
        goes_back = rng.random() < 0.35
        taken = rng.randint(max(0, number - 3), number) if goes_back else rng.randint(number + 1, self.count)
        otherwise = min(self.count, number + rng.choice((1, 1, 1, 2)))
        taken = number + 1 if not goes_back and rng.random() < 0.5 else taken
        updates += [("steps", "add", 1)] * goes_back
        return Block(updates, rng.random() < 0.1, rng.choice("abuv"), 1 << rng.randrange(4), taken, otherwise)

    def evaluate(self, thread, group):
        values, number = dict(zip(VARIABLES, (thread, thread * thread, group, group * group, 0))), 0
        while number < self.count:
            block = self.blocks[number]
            for target, name, operand in block.updates:
                values[target] = OPERATIONS[name](values[target], values.get(operand, operand)) % 2**32
            holds = values[block.tested] & block.bit and (block.taken > number or values["steps"] < 16)
            if block.swaps:
                values["a"], values["b"] = values["b"], values["a"]
            number = block.taken if holds else block.otherwise
        return list(values.values())

    def lines(self, n, block):
        names = {name: f"%{name}{n}" for name in VARIABLES}
        for target, name, operand in block.updates:
            yield f"%new_{target}{n} = llvm.{name} {names[target]}, {names.get(operand, f'%k{operand}')} : i32"
            names[target] = f"%new_{target}{n}"
        yield f"%bit{n} = llvm.and {names[block.tested]}, %k{block.bit} : i32"
        yield f'%set{n} = llvm.icmp "ne" %bit{n}, %k0 : i32'
        yield f'%left{n} = llvm.icmp "ult" {names["steps"]}, %k16 : i32'
        yield f"%again{n} = llvm.and %set{n}, %left{n} : i1"
        if block.swaps:
            names["a"], names["b"] = names["b"], names["a"]
        passed = f"({', '.join(names.values())} : {ALL_I32})"
        if block.taken == block.otherwise:
            yield f"llvm.br ^bb{block.taken}{passed}"
        else:
            condition = f"%set{n}" if block.taken > n else f"%again{n}"
            yield f"llvm.cond_br {condition}, ^bb{block.taken}{passed}, ^bb{block.otherwise}{passed}"

    def module(self):
        lines = [f"%k{k} = llvm.mlir.constant({k} : i32) : i32" for k in (0, 1, 2, 4, 5, 8, 11, 16)]
        lines += ["%t = rocdl.workitem.id.x : i32", "%tt = llvm.mul %t, %t : i32"]
        lines += ["%g = rocdl.workgroup.id.x : i32", "%gg = llvm.mul %g, %g : i32"]
        lines += [f"llvm.br ^bb0(%t, %tt, %g, %gg, %k0 : {ALL_I32})"]
        for n in range(self.count + 1):
            lines.append(f"^bb{n}({', '.join(f'%{name}{n}: i32' for name in VARIABLES)}):")
            lines += self.lines(n, self.blocks[n]) if n < self.count else []
        types = "(!llvm.ptr, i32, i32) -> !llvm.ptr, !llvm.array<100 x array<5 x i32>>"
        for position, name in enumerate(VARIABLES):
            lines.append(f"%at_{name} = llvm.getelementptr %out[%g, %t, {position}] : {types}")
            lines.append(f"llvm.store %{name}{self.count}, %at_{name} : i32, !llvm.ptr")
        body = "\n".join(lines)
        return lw.parse(
            f"llvm.func @k(%out: !llvm.ptr) attributes {{rocdl.kernel}} {{\n{body}\nllvm.return\n}}"
        )


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_give_what_each_thread_would_alone(seed):
    graph, out = RandomGraph(seed), np.zeros((4, 100, 5), np.uint32)
    run(graph.module(), out, grid=4, block=100)
    assert out.tolist() == [[graph.evaluate(t, g) for t in range(100)] for g in range(4)]


STORE_RESULT = "%p = getelementptr i64, ptr %out, i32 %t\nstore i64 %result, ptr %p"
BALLOT = "declare i64 @llvm.amdgcn.ballot.i64(i1)"


def results_of(body, before=""):
    out = np.zeros(64, np.uint64)
    run(llvm("ptr %out", body + "\n" + STORE_RESULT, before), out)
    return out.tolist()


def test_a_uniform_value_keeps_what_it_was_when_each_lane_left_its_loop():
    body = """br label %loop
      loop: %i = phi i32 [0, %entry], [%next, %loop]
      %square = mul i32 %i, %i
      %next = add i32 %i, 1
      %more = icmp ult i32 %i, %t
      br i1 %more, label %loop, label %done
      done: %result = zext i32 %square to i64"""
    assert results_of(body) == [t * t for t in range(64)]


def test_lanes_that_continue_early_meet_the_others_before_the_next_iteration():
    body = """br label %loop
      loop: %i = phi i32 [0, %entry], [%next, %loop], [%next, %rest]
      %seen = phi i64 [-1, %entry], [%result, %loop], [%result, %rest]
      %on = call i64 @llvm.amdgcn.ballot.i64(i1 true)
      %result = and i64 %seen, %on
      %next = add i32 %i, 1
      %early = icmp ult i32 %t, 5
      %more = icmp ult i32 %next, 3
      %skip = and i1 %early, %more
      br i1 %skip, label %loop, label %rest
      rest: br i1 %more, label %loop, label %done
      done:"""
    assert results_of(body, BALLOT) == [2**64 - 1] * 64


def test_each_case_of_a_switch_runs_with_its_own_lanes():
    body = """%low = and i32 %t, 3
      switch i32 %low, label %other [i32 0, label %zero  i32 2, label %done]
      zero: %z = call i64 @llvm.amdgcn.ballot.i64(i1 true)
      br label %done
      other: %o = call i64 @llvm.amdgcn.ballot.i64(i1 true)
      br label %done
      done: %result = phi i64 [%z, %zero], [%o, %other], [7, %entry]"""
    assert results_of(body, BALLOT) == [0x1111111111111111, 0xAAAAAAAAAAAAAAAA, 7, 0xAAAAAAAAAAAAAAAA] * 16


def test_vectors_that_change_places_in_a_loop_are_read_before_they_are_written():
    body = """%first = insertelement <4 x i32> zeroinitializer, i32 %t, i32 1
      br label %loop
      loop: %i = phi i32 [0, %entry], [%next, %loop]
      %a = phi <4 x i32> [%first, %entry], [%b, %loop]
      %b = phi <4 x i32> [<i32 1, i32 100, i32 3, i32 4>, %entry], [%a, %loop]
      %next = add i32 %i, 1
      %more = icmp ult i32 %i, %t
      br i1 %more, label %loop, label %done
      done: %item = extractelement <4 x i32> %a, i32 1
      %result = zext i32 %item to i64"""
    assert results_of(body) == [100 if t % 2 else t for t in range(64)]


def test_a_call_returns_from_different_places_in_different_lanes():
    callee = """define {i32, i1} @halve(i32 %x) {
      start: %odd = trunc i32 %x to i1
      br i1 %odd, label %no, label %yes
      no: ret {i32, i1} {i32 99, i1 false}
      yes: %half = lshr i32 %x, 1
      %pair = insertvalue {i32, i1} {i32 0, i1 true}, i32 %half, 0
      ret {i32, i1} %pair
    }"""
    body = """%pair = call {i32, i1} @halve(i32 %t)
      %half = extractvalue {i32, i1} %pair, 0
      %again = call {i32, i1} @halve(i32 %half)
      %quarter = extractvalue {i32, i1} %again, 0
      %result = zext i32 %quarter to i64"""
    assert results_of(body, callee) == [99 if t % 4 else t // 4 for t in range(64)]


@pytest.mark.parametrize("bits", [32, 64])
def test_guards_hold_lane_by_lane_where_sums_wrap(bits):
    """A guard on a thread's number plus a uniform value is first tried for the whole wave."""
    type, modulus, predicates = f"i{bits}", 2**bits, [s + p for s in "su" for p in ("lt", "le", "gt", "ge")]
    body = f"%wide = zext i32 %t to i128\n%own = trunc i128 %wide to {type}\n%x = add {type} %own, %start\n"
    for n, predicate in enumerate(predicates):
        body += f"""%holds{n} = icmp {predicate} {type} %x, %limit
          br i1 %holds{n}, label %then{n}, label %next{n}
          then{n}: %p{n} = getelementptr [8 x i8], ptr %out, i32 %t, i32 {n}
          store i8 1, ptr %p{n}
          br label %next{n}
          next{n}:\n"""
    kernel = llvm(f"ptr %out, {type} %start, {type} %limit", body)
    edges = [(edge + step) % modulus for edge in (0, modulus // 2) for step in (-64, -63, -1, 0, 63, 64)]
    for start, limit in itertools.product(edges, repeat=2):
        run(kernel, out := np.zeros((64, 8), np.int8), start, limit)
        for n, predicate in enumerate(predicates):
            flip, test = modulus // 2 * (predicate[0] == "s"), getattr(operator, predicate[1:])
            assert out[:, n].tolist() == [test((start + t) % modulus ^ flip, limit ^ flip) for t in range(64)]
