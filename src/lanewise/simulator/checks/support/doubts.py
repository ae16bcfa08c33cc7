"""Sources of undefined data that are marked in the graph."""

from __future__ import annotations

from lanewise.ir.diagnostics import KernelFault
from lanewise.simulator.checks.support.observer import Check, observers_of
from lanewise.simulator.checks.support.scene import Account, Scene
from lanewise.simulator.checks.support.undefined import SINKS, UndefinedSource
from lanewise.simulator.emitter import Function
from lanewise.simulator.graph import moves
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.nodes import Call, Graph, Node, Opcode, const, raw
from lanewise.simulator.meaning import Helper, Registers
from lanewise.simulator.state import InsertionPoint, Mode, Sink, Worker


class Doubted(UndefinedSource, Check):
    """Front ends mark its data with `Builder.doubt`, whose label says what each value is."""

    moments = (Moment.UNDEFINED,)

    def instrument(self, graph: Graph) -> None:
        def settled(node: Node) -> list[Node]:
            if node.op is not Opcode.DOUBT or node.event.kind != self.kind:
                return [node]
            flag, zero, graph.has_undefined = node.args[0], const(0, 1), True
            note = self.noting(flag, node.site)
            if not self.is_tracked:
                node.op, node.args, node.payload, node.block = Opcode.CONST, [], 0, None
                return [note]
            marked = self.marked(zero, flag)
            node.op, node.args, node.payload, node.tainted = marked.op, marked.args, marked.payload, True
            return [note, node]

        graph.replace_each(settled)

    def noting(self, flag: Node, site: int) -> Node:
        return Node(Opcode.EVENT, [flag], 0, Event(Moment.UNDEFINED, kind=self.kind), site)

    def marked(self, value: Node, undefined: Node) -> Node:
        """The value, with these bits undefined."""
        shape, shadow = raw(value.size), Helper(_unless_muted, (self.kind, self.mode))
        call = Call(Helper(moves.copy_first), (shape, shape), (shape,), shadow=shadow, taints=True)
        node = Node(Opcode.CALL, [value, undefined], value.size, call)
        node.tainted = True
        return node

    def on_event(self, place: InsertionPoint, event: Event, r: Registers) -> None:
        if event.kind == self.kind:
            with place.f.when((moves.scalar(r.operands[0]) & r.exec).any()):
                self.note(place)

    def blame(self, scene: Scene, worker: Worker[int], sink: Sink) -> KernelFault:
        site = scene.plan.site(self.finding(worker).site)
        account = Account(
            f"{site.label} {SINKS[sink]}", self.help, ((site.location, "such a value last arose here"),)
        )
        return self.reached(self.kind, account, scene, worker)


def _unless_muted(f: Function, r: Registers, kind: str, mode: Mode) -> None:
    source = next(each for each in observers_of(mode).of_type(Doubted) if each.kind == kind)
    result = r.results[0]
    moves.copy_slot(result, r.operands[1].address)
    with f.when(source.finding(InsertionPoint(f).worker).is_muted.any()):
        f.fill(result.address, 0, r.lanes * result.shape.size)
