"""Control flow, against a plain interpreter that runs one thread at a time."""

import random

import numpy as np
import pytest
from simulator_kernels import llvm, run

import lanewise as lw

VARIABLES = ("a", "b", "u", "steps")
MASK = 2**32 - 1


class RandomGraph:
    """Blocks that pass four variables along random edges. `u` starts uniform, and `steps` ends every loop."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.count = count = rng.randint(3, 9)
        self.blocks = []
        for number in range(count):
            forward = rng.randint(number + 1, min(count, number + 3))
            # Going back only to block 0 or to itself keeps a graph reducible.
            back = rng.randint(0, number) if seed % 3 == 0 else rng.choice((0, number))
            other = back if rng.random() < 0.4 else rng.randint(number + 1, count)
            self.blocks.append(
                (
                    rng.randrange(1, 99),
                    rng.choice("abuu"),
                    rng.randrange(5),
                    other,
                    forward,
                    rng.random() < 0.3,
                )
            )

    def evaluate(self, thread, group):
        a, b, u, steps, number = thread, thread * 7 + 1, group, 0, 0
        while number < self.count:
            step, tested, bit, taken, otherwise, swaps = self.blocks[number]
            a, u, steps = (a * 3 + u + step) & MASK, (u * 5 + step) & MASK, steps + 1
            holds = {"a": a, "b": b, "u": u}[tested] >> bit & 1 and steps < 24
            a, b = (b, a) if swaps else (a, b)
            number = taken if holds else otherwise
        return a, b, u, steps

    def block(self, number):
        step, tested, bit, taken, otherwise, swaps = self.blocks[number]
        value = {"a": f"%sum{number}", "b": f"%b{number}", "u": f"%v{number}"}[tested]
        outputs = [f"%sum{number}", f"%b{number}"][:: -1 if swaps else 1] + [f"%v{number}", f"%s{number}"]
        passed = f"({', '.join(outputs)} : i32, i32, i32, i32)"
        return f"""
          %k{number} = llvm.mlir.constant({step} : i32) : i32
          %bit{number} = llvm.mlir.constant({1 << bit} : i32) : i32
          %x{number} = llvm.mul %a{number}, %three : i32
          %y{number} = llvm.add %x{number}, %u{number} : i32
          %sum{number} = llvm.add %y{number}, %k{number} : i32
          %w{number} = llvm.mul %u{number}, %five : i32
          %v{number} = llvm.add %w{number}, %k{number} : i32
          %s{number} = llvm.add %steps{number}, %one : i32
          %m{number} = llvm.and {value}, %bit{number} : i32
          %p{number} = llvm.icmp "eq" %m{number}, %bit{number} : i32
          %q{number} = llvm.icmp "ult" %s{number}, %limit : i32
          %r{number} = llvm.and %p{number}, %q{number} : i1
          llvm.cond_br %r{number}, ^bb{taken}{passed}, ^bb{otherwise}{passed}"""

    def module(self):
        constants = {"one": 1, "three": 3, "five": 5, "seven": 7, "limit": 24, "zero": 0, "size": 100}
        lines = [f"%{name} = llvm.mlir.constant({value} : i32) : i32" for name, value in constants.items()]
        lines += [
            "%t = rocdl.workitem.id.x : i32",
            "%g = rocdl.workgroup.id.x : i32",
            "%t7 = llvm.mul %t, %seven : i32",
        ]
        lines += [
            "%start = llvm.add %t7, %one : i32",
            "llvm.br ^bb0(%t, %start, %g, %zero : i32, i32, i32, i32)",
        ]
        for number in range(self.count + 1):
            lines.append(f"^bb{number}({', '.join(f'%{name}{number}: i32' for name in VARIABLES)}):")
            lines += [self.block(number)] if number < self.count else []
        lines += ["%first = llvm.mul %g, %size : i32", "%i = llvm.add %first, %t : i32"]
        for position, name in enumerate(VARIABLES):
            lines.append(
                f"%o{name} = llvm.getelementptr %out[%i, {position}] : (!llvm.ptr, i32) -> !llvm.ptr, !llvm.array<4 x i32>"
            )
            lines.append(f"llvm.store %{name}{self.count}, %o{name} : i32, !llvm.ptr")
        body = "\n".join(lines)
        return lw.parse(
            f"llvm.func @k(%out: !llvm.ptr) attributes {{rocdl.kernel}} {{\n{body}\nllvm.return\n}}"
        )


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_give_what_each_thread_would_alone(seed):
    graph, out = RandomGraph(seed), np.zeros((3, 100, 4), np.uint32)
    run(graph.module(), out, grid=3, block=100)
    assert out.tolist() == [[list(graph.evaluate(t, g)) for t in range(100)] for g in range(3)]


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


def test_recursion_is_refused():
    callee = "define i64 @f(i32 %x) {\n%y = call i64 @f(i32 %x)\nret i64 %y\n}"
    with pytest.raises(lw.CompileError, match="'f' is recursive"):
        results_of("%result = call i64 @f(i32 %t)", callee)
