"""The host's side of the buffer through which AMD's device library, once linked in, prints.

A wave takes a packet from the free stack, fills it, puts it on the ready stack and interrupts the host.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Iterator

from lanewise.simulator.state import Inline, Record, Word

PRINTF_SERVICE = 2
_MOST_PACKETS = 1 << 14  # more than the waves that are ever under way
_SLOT = ctypes.c_uint64 * 8  # one lane's part of a packet
_PAYLOAD_SIZE = 64 * ctypes.sizeof(_SLOT)


class _Head(Record[int]):
    headers, payloads, doorbell = Word(), Word(), Word()
    free_stack, ready_stack = Word(), Word()  # The low bits of each are the number of its top packet.
    index_mask = Word()
    # The doorbell's signal.
    kind, value, mailbox = Word(), Word(), Word()
    event = Inline(8)


class _Header(Record[int]):
    next, lanes = Word(), Word()
    service, is_pending = Word(4), Word(4)


class HostCalls:
    def __init__(self, waves: int) -> None:
        self.packets = min(2 << waves.bit_length(), _MOST_PACKETS)
        self._payloads = _Head.SIZE + self.packets * _Header.SIZE
        self.size = self._payloads + self.packets * _PAYLOAD_SIZE
        self._start = 0

    def reset(self, start: int, address: int) -> None:
        """Lay the buffer out at `start`, which the kernel knows as `address`. An entry of 0 ends a stack."""
        self._start, head = start, _Head(start)
        head.headers, head.payloads = address + _Head.SIZE, address + self._payloads
        head.doorbell, head.mailbox = (address + _Head.FIELDS[name].offset for name in ("kind", "event"))
        head.free_stack, head.ready_stack, head.index_mask = self.packets - 1, 0, self.packets - 1
        chain = b"".join(struct.pack("<Q16x", max(number - 1, 0)) for number in range(self.packets))
        ctypes.memmove(start + _Head.SIZE, chain, len(chain))

    def requests(self) -> Iterator[tuple[int, int, ctypes.Array[ctypes.c_uint64]]]:
        """The service, the lane and its words, in which the answer goes."""
        head = _Head(self._start)
        entry, head.ready_stack = head.ready_stack, 0
        while entry:
            number = entry & self.packets - 1
            header = _Header(self._start + _Head.SIZE) + number
            if not header.is_pending:
                return
            payload = self._start + self._payloads + number * _PAYLOAD_SIZE
            for lane in (lane for lane in range(64) if header.lanes >> lane & 1):
                yield header.service, lane, _SLOT.from_address(payload + lane * ctypes.sizeof(_SLOT))
            entry, header.is_pending = header.next, 0
