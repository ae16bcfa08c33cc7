"""Formats what a wave prints, as C's printf does."""

from __future__ import annotations

import ctypes
import re
import struct
from collections.abc import Iterator

from lanewise.simulator.checks.support.scene import Scene
from lanewise.simulator.graph.folding import signed
from lanewise.simulator.launch.workspace import Seat
from lanewise.simulator.state import Space

_CONVERSION = re.compile(
    r"%([-+ #0]*)(\*|\d{0,4})(?:\.(\*|\d{0,4}))?(hh|h|ll|l|j|z|t|L)?([diuoxXcspfFeEgGaA%])"
)
_INTEGER_BITS = {None: 32, "hh": 8, "h": 16}
_LONGEST_STRING = 1 << 16
_WIDEST_FIELD = 9999


def printed_text(scene: Scene, seat: Seat) -> str:
    """The messages of the wave that has stopped to print, lowest lane first."""
    wave = seat.worker.wave_at(seat.worker.wave)
    count = scene.plan.site(wave.site).words
    data = ctypes.string_at(wave.address + wave.message, 8 * count * scene.lanes)
    messages = enumerate(struct.iter_unpack(f"{count}Q", data))
    return "".join(_format(scene, iter(words)) for lane, words in messages if wave.exec >> lane & 1)


def _string(scene: Scene, address: int) -> str:
    area, offset = scene.locate(address)
    if area is None or area.space != Space.GLOBAL or not 0 <= offset < area.size:
        return "(null)"
    data = ctypes.string_at(area.start + offset, min(area.size - offset, _LONGEST_STRING))
    return data.partition(b"\0")[0].decode(errors="replace")


def _format(scene: Scene, words: Iterator[int]) -> str:
    def number(field: str) -> str:
        return (
            str(max(-_WIDEST_FIELD, min(signed(next(words, 0) % 2**32, 32), _WIDEST_FIELD)))
            if field == "*"
            else field
        )

    def convert(found: re.Match[str]) -> str:
        flags, width, precision, length, kind = found.groups()
        if kind == "%":
            return "%"
        start = f"%{flags}{number(width)}"
        spec = start if precision is None else f"{start}.{number(precision).lstrip('-')}"
        word, bits = next(words, 0), _INTEGER_BITS.get(length, 64)
        if kind in "diuoxX":
            word %= 1 << bits
            return ((spec + kind) % (signed(word, bits) if kind in "di" else word)).replace("0o", "0")
        if kind in "csp":
            return (spec + "s") % {"c": chr(word % 256), "p": hex(word), "s": _string(scene, word)}[kind]
        [value] = struct.unpack("d", struct.pack("Q", word))
        if kind in "aA":
            text = re.sub(r"\.?0*p", "p", value.hex())
            return (start + "s") % (text.upper() if kind == "A" else text)
        return (spec + kind) % value

    return _CONVERSION.sub(convert, _string(scene, next(words)))
