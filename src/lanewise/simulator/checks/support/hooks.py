"""Brings the observers to a graph, and its events to them."""

from __future__ import annotations

from lanewise.simulator.checks.support.observer import observers_of
from lanewise.simulator.emitter import Function
from lanewise.simulator.graph.effects import Event
from lanewise.simulator.graph.nodes import Graph, Node, Opcode
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import InsertionPoint, Mode


def attach_checks(graph: Graph, mode: Mode) -> None:
    observers = observers_of(mode).all
    for observer in observers:
        observer.instrument(graph)
    events = {node.event for node in graph.nodes() if node.op is Opcode.EVENT}
    unheard = {event for event in events if not any(each.hears(event, graph) for each in observers)}

    def if_heard(node: Node) -> list[Node]:
        return [] if node.op is Opcode.EVENT and node.event in unheard else [node]

    if unheard:
        graph.replace_each(if_heard)


def write_event(f: Function, r: Registers, event: Event, mode: Mode) -> None:
    place = InsertionPoint(f)
    for observer in observers_of(mode).all:
        if event.moment in observer.moments:
            observer.on_event(place, event, r)
