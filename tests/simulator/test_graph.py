"""The simulator's graph by itself: its passes, its text and its verifier."""

import numpy as np
import pytest

import lanewise as lw
from lanewise.hardware.chips import CHIPS
from lanewise.simulator.graph.effects import Access
from lanewise.simulator.graph.nodes import I32, I64, Graph, Node, Opcode, assemble, const, poison
from lanewise.simulator.graph.ordering import order_blocks
from lanewise.simulator.graph.passes import passes
from lanewise.simulator.graph.printer import graph_text
from lanewise.simulator.graph.verifier import problems
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.ids import lane_number
from lanewise.simulator.plan import Role
from lanewise.simulator.state import Intent, Mode, Space, Worker
from lanewise.target import make_target


def counting_loop(limit_of):
    """Stores a counter to `argument + 4 * lane + 256 * counter`, until it reaches a limit."""
    b = Builder(make_target("gfx942"), Mode(64))
    lane, base = lane_number(b), b.argument(0, I64)
    limit = limit_of(b, lane)
    header, (counter,) = b.block_taking([I32])
    b.jump(header, [const(0, 4)])
    b.block = header
    b.block, _ = b.branch(b.compare("ult", I32, counter, limit))
    own, shared = (
        b.compute("mul", I64, b.resize(value, I32, 64), n) for value, n in ((lane, 4), (counter, 256))
    )
    address = b.compute("add", I64, b.compute("add", I64, base, shared), own)
    b.compute("xor", I32, lane, counter)  # It is dead.
    store = b.block.add(Node(Opcode.ACCESS, [address, counter], 0, Access(4, 64, Space.GLOBAL, Intent.WRITE)))
    b.jump(header, [b.compute("add", I32, counter, 1)])
    return Graph(b.prologue, CHIPS["gfx942"]), counter, store


def optimised(graph):
    for run in passes(lambda graph: None):
        run(graph)
        assert list(problems(graph)) == [], run
    return graph


def test_the_per_lane_part_of_an_address_leaves_its_loop():
    graph, counter, _ = counting_loop(lambda b, lane: b.argument(8, I32))
    [store] = optimised(graph).accesses()
    footprint, own, shared, _ = store.args
    assert footprint.block is own.block is graph.blocks[0] and store.access.is_steady
    assert not shared.varying and not counter.varying and shared.block.loop
    assert "xor" not in graph_text(graph) and not graph.may_poll
    assert graph.roles == {(Worker.SIZE,): Role.WRITTEN | Role.EXPOSED}


def test_a_loop_that_lanes_leave_at_different_times_is_divergent():
    for limit_of, diverges in ((lambda b, lane: lane, True), (lambda b, lane: const(5, 4), False)):
        graph, counter, _ = counting_loop(limit_of)
        optimised(graph)
        assert counter.block.loop.divergent == diverges == bool(counter.block.lanes_taken)


def test_the_text_of_a_graph():
    b = Builder(make_target("gfx942"), Mode(64))
    flag = b.compare("ult", I32, b.argument(0, I32), 7)
    b.branch(flag)
    order_blocks(graph := Graph(b.prologue, CHIPS["gfx942"]))
    assert graph_text(graph).splitlines() == [
        "b0:",
        f"  %0:4 = state [{Worker.SIZE}]",
        "  goto b1",
        "b1:",
        "  %1:1 = compute icmp.ult.i32.i1 %0, 0x7",
        "  if %1 goto b2, b3",
        *("b2:", "  end", "b3:", "  end"),
    ]


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda counter, store: counter.args.pop(), "has 1 arguments"),
        (lambda counter, store: counter.args.insert(0, const(0, 8)) or counter.args.pop(), "of 4 bytes"),
        (lambda counter, store: store.block.nodes.reverse(), "not defined before it"),
        (lambda counter, store: setattr(store, "payload", 3), "payload of type int"),
        (lambda counter, store: setattr(counter.block, "condition", None), "has 2 edges"),
        (lambda counter, store: setattr(store, "block", counter.block), "wrong place"),
    ],
)
def test_the_verifier_finds_damage(damage, problem):
    graph, counter, store = counting_loop(lambda b, lane: lane)
    order_blocks(graph)
    assert not list(problems(graph))
    damage(counter, store)
    assert problem in " ".join(problems(graph))


def test_assembling_sees_through_earlier_joins_and_keeps_poison():
    value = Node(Opcode.STATE, (), 4, 0)
    both = assemble([(poison(4, 0), 0, 2), (const(0xAB, 1), 0, 1), (value, 0, 4)])
    assert assemble([(both, 3, 4)]) is value
    part = assemble([(both, 1, 2)])
    assert (part.bits, part.poison) == (0xAB00, 0xFF)


def test_a_launch_can_print_and_verify_each_pass(monkeypatch, capsys):
    @lw.kernel(block=64)
    def count_up_to_own_lane(y: lw.Array[lw.i32]):
        for step in range(lw.thread_id.x):
            y[lw.thread_id.x] += lw.i32(step) + 1000

    monkeypatch.setenv("LANEWISE_GRAPH", "print")
    lw.simulate(
        count_up_to_own_lane, y := np.zeros(64, np.int32), chip="gfx942", grid=1, fast=True, cache=False
    )
    assert y.tolist() == [sum(range(1000, 1000 + t)) for t in range(64)]
    text = capsys.readouterr().err
    assert text.count("; after ") == len(passes(print)) and "access store.global" in text
