import numpy as np
import pytest
from support.arrays import LANES, check, random, refusal, run_on

import lanewise as lw

T = np.arange(LANES)


def test_loops_with_a_trip_count_per_lane():
    n = random(LANES, low=-3, high=20)
    body = """
        %zero = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        %three = arith.constant 3 : i32
        %fib, %next = scf.for %i = %zero to %n step %one iter_args(%a = %zero, %b = %one) -> (i32, i32) : i32 {
          %sum = arith.addi %a, %b : i32
          scf.yield %b, %sum : i32, i32
        }
        %rest, %steps = scf.while (%x = %n, %count = %zero) : (i32, i32) -> (i32, i32) {
          %more = arith.cmpi sgt, %x, %zero : i32
          scf.condition(%more) %x, %count : i32, i32
        } do {
        ^bb0(%x: i32, %count: i32):
          %less = arith.subi %x, %three : i32
          %counted = arith.addi %count, %one : i32
          scf.yield %less, %counted : i32, i32
        }"""
    fibonacci = np.rint(((1 + 5**0.5) / 2) ** np.maximum(n, 0) / 5**0.5).astype(np.int32)
    steps = np.maximum(-(-n // 3), 0)
    check(body, {"n": n}, {"fib": fibonacci, "steps": steps, "rest": n - 3 * steps})


def test_conditionals_and_switches():
    key = random(LANES, np.int64, 0, 5)
    key[:4] += 1 << 32  # equal to a case in the low 32 bits only
    body = """
        %i = arith.index_cast %key : i64 to index
        %ten = arith.constant 10 : i64
        %picked = scf.index_switch %i -> i64
        case 1 { scf.yield %ten : i64 }
        case 3 {
          %odd = arith.index_cast %t : index to i1
          %either = scf.if %odd -> i64 {
            %square = arith.muli %key, %key : i64
            scf.yield %square : i64
          } else { scf.yield %key : i64 }
          scf.yield %either : i64
        }
        default {
          %negated = arith.subi %ten, %key : i64
          scf.yield %negated : i64
        }
        %routed = scf.execute_region -> i64 {
          cf.switch %key : i64, [default: ^other(%t : index), 2: ^other(%c7 : index), 4: ^four]
        ^other(%place: index):
          %value = arith.index_cast %place : index to i64
          scf.yield %value : i64
        ^four:
          scf.yield %ten : i64
        ^unreachable(%never: index):
          cf.br ^other(%never : index)
        }"""
    expected = {
        "picked": np.select([key == 1, key == 3], [10, np.where(T % 2, 9, 3)], 10 - key),
        "routed": np.select([key == 2, key == 4], [7, 10], T),
    }
    check(body, {"key": key}, expected)


def test_calls_pass_memrefs_and_vectors_and_return_several_values():
    before = """
        func.func private @row(%m: memref<?x4xi32>, %i: index) -> (vector<2x2xi32>, memref<?x4xi32>) {
          %c0 = arith.constant 0 : index
          %flat = vector.load %m[%i, %c0] : memref<?x4xi32>, vector<4xi32>
          %square = vector.shape_cast %flat : vector<4xi32> to vector<2x2xi32>
          return %square, %m : vector<2x2xi32>, memref<?x4xi32>
        }"""
    body = """
        %any = memref.cast %x_all : !x_all to memref<?x4xi32>
        %square, %same = func.call @row(%any, %t) : (memref<?x4xi32>, index) -> (vector<2x2xi32>, memref<?x4xi32>)
        %last = memref.load %same[%t, %c3] : memref<?x4xi32>"""
    x = random((LANES, 4))
    check(body, {"x": x}, {"square": x.reshape(-1, 2, 2), "last": x[:, 3]}, before=before)


AFFINE = {
    "d0 floordiv 8": lambda d, s: d // 8,
    "d0 floordiv 7": lambda d, s: d // 7,
    "d0 ceildiv 4": lambda d, s: -(-d // 4),
    "d0 mod 16": lambda d, s: d % 16,
    "(d0 * 3 - s0) mod 5": lambda d, s: (d * 3 - s) % 5,
    "d0 mod s0 + d0 floordiv s0 * 100": lambda d, s: d % s + d // s * 100,
    "d0 ceildiv s0": lambda d, s: -(-d // s),
}


def test_affine_expressions_round_down_on_negative_numbers():
    d, s = random(LANES, np.int64), random(LANES, np.int64, 1, 12, seed=1)
    ops = {
        f"affine.apply affine_map<(d0)[s0] -> ({text})>(%i)[%j]": rule(d, s) for text, rule in AFFINE.items()
    }
    ops["affine.min affine_map<()[s0, s1] -> (s0, s1, 5)>()[%i, %j]"] = np.minimum(np.minimum(d, s), 5)
    ops["affine.max affine_map<()[s0, s1] -> (s0, -s1)>()[%i, %j]"] = np.maximum(d, -s)
    ops["affine.linearize_index [%t, %c2, %i] by (3, %j) : index"] = (T * 3 + 2) * s + d
    lines = [
        "%i = arith.index_cast %d : i64 to index",
        "%j = arith.index_cast %s : i64 to index",
        "%digit:3 = affine.delinearize_index %t into (3, %j) : index, index, index",
    ]
    ops |= {
        f"arith.addi %digit#{n}, %c0 : index": digit
        for n, digit in enumerate([T // s // 3, T // s % 3, T % s])
    }
    for n, text in enumerate(ops):
        lines += [f"%index{n} = {text}", f"%r{n} = arith.index_cast %index{n} : index to i64"]
    check("\n".join(lines), {"d": d, "s": s}, {f"r{n}": wanted for n, wanted in enumerate(ops.values())})


def test_affine_loops_conditions_and_accesses():
    x = random((LANES, 8))
    body = """
        %zero = arith.constant 0 : i32
        %total = affine.for %k = 1 to min affine_map<()[s0] -> (8, s0)>()[%t] step 2 iter_args(%sum = %zero) -> i32 {
          %v = affine.if affine_set<(d0) : (d0 - 3 >= 0)>(%k) -> i32 {
            %left = affine.load %x_all[symbol(%t), %k - 1] : !x_all
            affine.yield %left : i32
          } else { affine.yield %zero : i32 }
          %more = arith.addi %sum, %v : i32
          affine.yield %more : i32
        }
        %tail = affine.vector_load %x_all[symbol(%t), 6] : !x_all, vector<2xi32>"""
    total = np.int32([sum(x[t, k - 1] for k in range(3, min(8, t), 2)) for t in T])
    check(body, {"x": x}, {"total": total, "tail": x[:, 6:]})


def test_an_affine_access_is_checked_in_each_dimension():
    arrays = {"x": random((4, 8)), "y": np.zeros(1, np.int32)}
    body = "%v = affine.load %x[0, {}] : !x \n affine.store %v, %y[0] : !y"
    run_on(body.format(7), arrays)
    with pytest.raises(lw.KernelFault, match="affine.load"):
        run_on(body.format(8), arrays)


def test_a_failed_assertion_stops_the_kernel_at_its_line():
    body = """
        %v = memref.load %x[%t] : !x
        cf.assert %v, "every flag is set" """
    flags = np.ones(LANES, bool)
    assert lw.compile(run_on(body, {"x": flags}), chip="gfx942").hsaco
    flags[37] = False
    with pytest.raises(lw.KernelFault, match="every flag is set") as fault:
        run_on(body, {"x": flags})
    assert fault.value.lane == 37 and "cf.assert" in fault.value.location.source_line()


def test_a_kernel_cannot_be_called():
    callee = "func.func @other() attributes {gpu.kernel} { return }"
    message, line = refusal("func.call @other() : () -> ()", before=callee)
    assert "calls the kernel @other" in message and "func.call" in line


def test_parallel_loops_run_in_one_thread():
    x = random((LANES, 3, 4))
    body = """
        %start = arith.constant 7 : i32
        %rows = arith.remui %t, %c4 : index
        %sum, %most = scf.parallel (%i, %j) = (%c0, %c1) to (%rows, %c4) step (%c1, %c2)
            init (%start, %start) -> (i32, i32) {
          %e = memref.load %x_all[%t, %i, %j] : !x_all
          scf.reduce(%e, %e : i32, i32) {
          ^bb0(%a: i32, %b: i32):
            %c = arith.addi %a, %b : i32
            scf.reduce.return %c : i32
          }, {
          ^bb0(%a: i32, %b: i32):
            %c = arith.maxsi %a, %b : i32
            scf.reduce.return %c : i32
          }
        }
        %least = affine.parallel (%i, %j) = (0, max(1, 2)) to (3, min(4, 9)) step (2, 1) reduce ("mins") -> i32 {
          affine.prefetch %x_all[symbol(%t), %i, %j], read, locality<3>, data : !x_all
          %e = affine.load %x_all[symbol(%t), %i, %j] : !x_all
          affine.yield %e : i32
        }
        %turned = memref.alloca_scope -> vector<4x3xi32> {
          %tile = memref.alloca() : memref<4x3xi32>
          scf.forall (%i, %j) in (3, %c4) {
            %e = memref.load %x_all[%t, %i, %j] : !x_all
            memref.store %e, %tile[%j, %i] : memref<4x3xi32>
          }
          %all = vector.load %tile[%c0, %c0] : memref<4x3xi32>, vector<4x3xi32>
          memref.alloca_scope.return %all : vector<4x3xi32>
        }"""
    seen = [x[t, : t % 4, 1::2] for t in T]
    expected = {
        "sum": np.int32([each.sum() + 7 for each in seen]),
        "most": np.int32([each.max(initial=7) for each in seen]),
        "least": x[:, ::2, 2:].min((1, 2)),
        "turned": x.transpose(0, 2, 1),
    }
    check(body, {"x": x}, expected)


def test_a_loop_that_is_mapped_to_threads_is_refused():
    message, line = refusal("scf.forall (%i) in (4) {} {mapping = [#gpu.thread<x>]}")
    assert "spread over threads" in message and line.startswith("scf.forall")


def test_a_function_as_a_value():
    twice = "func.func private @twice(%x: i32) -> i32 { %y = arith.addi %x, %x : i32 \n return %y : i32 }"
    body = "%f = func.constant @twice : (i32) -> i32 \n %y = func.call_indirect %f(%x) : (i32) -> i32"
    x = random(LANES)
    check(body, {"x": x}, {"y": 2 * x}, before=twice)
