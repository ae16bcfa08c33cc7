"""Recursion, calls through pointers, and the arrays that live on a lane's stack."""

import numpy as np
import pytest
from support.harness import fault_of, llvm, mlir, run

import lanewise as lw

FIBONACCI = """define i32 @f(i32 %n) {
  %small = icmp ult i32 %n, 2
  br i1 %small, label %done, label %deeper
deeper:
  %n1 = sub i32 %n, 1
  %a = call i32 @f(i32 %n1)
  %n2 = sub i32 %n, 2
  %b = call i32 @f(i32 %n2)
  %sum = add i32 %a, %b
  ret i32 %sum
done:
  ret i32 %n
}"""

# f sums g over a loop; g keeps its argument in an array while it calls f again, through a pointer.
MUTUAL = """define i32 @f(i32 %n) {
start: br label %loop
loop:
  %i = phi i32 [0, %start], [%next, %body]
  %sum = phi i32 [1, %start], [%more, %body]
  %again = icmp ult i32 %i, %n
  br i1 %again, label %body, label %done
body:
  %term = call i32 @g(i32 %i, ptr @f)
  %more = add i32 %sum, %term
  %next = add i32 %i, 2
  br label %loop
done: ret i32 %sum
}
define i32 @g(i32 %n, ptr %callee) {
  %kept = alloca i32, addrspace(5)
  store i32 %n, ptr addrspace(5) %kept
  %inner = call i32 %callee(i32 %n)
  %same = load i32, ptr addrspace(5) %kept
  %result = call i32 @mix(i32 %inner, i32 %same)
  ret i32 %result
}
define i32 @mix(i32 %a, i32 %b) {
  %triple = mul i32 %a, 3
  %result = xor i32 %triple, %b
  ret i32 %result
}"""


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def mutual(n):
    return 1 + sum(3 * mutual(i) ^ i for i in range(0, n, 2))


def storing(body, before):
    stores = "\n%p = getelementptr i32, ptr %out, i32 %t\nstore i32 %result, ptr %p"
    return llvm("ptr %out", body + stores, before)


def results_of(body, before=""):
    run(storing(body, before), out := np.zeros(100, np.int32), block=100, grid=2)
    return out.tolist()


@pytest.mark.parametrize(
    ("text", "function"), [(FIBONACCI, fibonacci), (MUTUAL, mutual)], ids=["tree", "mutual"]
)
def test_each_lane_recurses_to_its_own_depth(text, function):
    body = """%n = urem i32 %t, 13
      %own = call i32 @f(i32 %n)
      %shared = call i32 @f(i32 5)
      %both = add i32 %own, %shared
      %result = add i32 %both, %t"""
    assert results_of(body, text) == [function(t % 13) + function(5) + t for t in range(100)]


def test_recursion_without_end_overflows_the_stack():
    endless = "define i32 @f(i32 %x) {\n%y = call i32 @f(i32 %x)\nret i32 %y\n}"
    fault_of(
        storing("%result = call i32 @f(i32 %t)", endless), np.zeros(64, np.int32), match="stack overflow"
    )


def test_lanes_call_different_functions_through_a_table():
    functions = "@table = constant [3 x ptr] [ptr @add, ptr @mul, ptr null]\n" + "".join(
        f"define i32 @{op}(i32 %x) {{\n%y = {op} i32 %x, 7\nret i32 %y\n}}\n" for op in ("add", "mul")
    )
    body = """%which = urem i32 %t, {}
      %entry.at = getelementptr ptr, ptr @table, i32 %which
      %callee = load ptr, ptr %entry.at
      %result = call i32 %callee(i32 %t)"""
    assert results_of(body.format(2), functions) == [t * 7 if t % 2 else t + 7 for t in range(100)]
    found = fault_of(storing(body.format(3), functions), np.zeros(64, np.int32), match="names no function")
    assert found.lane == 2


PRIVATE = "memref<?xi32, #gpu.address_space<private>>"


def test_arrays_of_a_size_that_each_lane_picks_do_not_overlap():
    body = f"""%n = arith.addi %t, %c1 : index
      %a = memref.alloca(%n) : {PRIVATE}
      %b = memref.alloca(%n) : {PRIVATE}
      scf.for %i = %c0 to %n step %c1 {{
        %v = arith.index_cast %i : index to i32
        %w = arith.muli %v, %v : i32
        memref.store %v, %a[%i] : {PRIVATE}
        memref.store %w, %b[%i] : {PRIVATE}
      }}
      %x = memref.load %a[%t] : {PRIVATE}
      %y = memref.load %b[%LAST] : {PRIVATE}
      %sum = arith.addi %x, %y : i32
      memref.store %sum, %out[%t] : memref<?xi32>"""
    run(mlir("%out: memref<?xi32>", body.replace("LAST", "t")), out := np.zeros(64, np.int32), grid=3)
    assert out.tolist() == [t + t * t for t in range(64)]
    fault_of(mlir("%out: memref<?xi32>", body.replace("LAST", "n")), out, match="out-of-bounds", at="%b[%n]")


def test_an_array_made_in_a_loop_is_a_new_one_each_time():
    body = """%first = alloca i32, addrspace(5)
      store i32 %t, ptr addrspace(5) %first
      br label %loop
      loop: %old = phi ptr addrspace(5) [%first, %entry], [%new, %loop]
      %i = phi i32 [0, %entry], [%next, %loop]
      %new = alloca i32, addrspace(5)
      store i32 0, ptr addrspace(5) %new
      %before = load i32, ptr addrspace(5) %old
      %result = add i32 %before, 3
      store i32 %result, ptr addrspace(5) %new
      %next = add i32 %i, 1
      %again = icmp ult i32 %next, 5
      br i1 %again, label %loop, label %done
      done:"""
    assert results_of(body) == [t + 15 for t in range(100)]


def test_the_stack_overflows_unless_a_loop_gives_back_what_it_takes():
    body = """br label %loop
      loop: %i = phi i32 [0, %entry], [%result, %loop]
      %top = call ptr addrspace(5) @llvm.stacksave.p5()
      %count = add i32 %t, 1
      %array = alloca i64, i32 %count, addrspace(5)
      store i8 1, ptr addrspace(5) %array
      {}
      %result = add i32 %i, 1
      %again = icmp ult i32 %result, 1000
      br i1 %again, label %loop, label %done
      done:"""
    declared = (
        "declare ptr addrspace(5) @llvm.stacksave.p5()\ndeclare void @llvm.stackrestore.p5(ptr addrspace(5))"
    )
    restore = "call void @llvm.stackrestore.p5(ptr addrspace(5) %top)"
    assert results_of(body.format(restore), declared) == [1000] * 100
    fault_of(storing(body.format(""), declared), np.zeros(64, np.int32), match="stack overflow", at="alloca")


def test_a_huge_private_array_is_refused():
    with pytest.raises(lw.CompileError, match="private memory"):
        run(llvm("", "%p = alloca i64, i32 1000000000, addrspace(5)\nstore i64 1, ptr addrspace(5) %p"))
