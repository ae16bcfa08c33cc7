"""Formats what a wave prints, as C's printf does."""

from __future__ import annotations

import ctypes
import re
import struct
from collections.abc import Callable, Iterator
from functools import partial

from lanewise.simulator.checks.support.scene import Account, Scene
from lanewise.simulator.graph.folding import signed
from lanewise.simulator.launch.host_calls import PRINTF_SERVICE, HostCalls
from lanewise.simulator.plan import HOST_CALL, MESSAGE_PART, STRING_PART
from lanewise.simulator.state import Space, Worker

_CONVERSION = re.compile(
    r"%([-+ #0]*)(\*|\d{0,4})(?:\.(\*|\d{0,4}))?(hh|h|ll|l|j|z|t|L)?([diuoxXcspfFeEgGaA%])"
)
_INTEGER_BITS = {None: 32, "hh": 8, "h": 16}
_LONGEST_STRING = 1 << 16
_WIDEST_FIELD = 9999
_BEGINS, _ENDS, _COUNT_AT = 1, 2, 5  # in the first word of a host call
_Thread = tuple[int, int, int]  # a workgroup, a wave and a lane


class Printer:
    """Collects messages, which may come in parts: a stream's number, the format, and then the values."""

    def __init__(self, scene: Scene, host_calls: HostCalls | None, write: Callable[[str], None]) -> None:
        self.scene, self.host_calls, self.write = scene, host_calls, write
        self.unfinished: dict[_Thread, list[int]] = {}
        self.errors: dict[_Thread, str] = {}  # for stderr, unless the thread goes on to trap

    def serve(self, worker: Worker[int]) -> None:
        """A wave has stopped to print. Its lowest lane comes first."""
        wave = worker.wave_at(worker.wave)
        site = self.scene.plan.site(wave.site)
        if site.label == HOST_CALL:
            return self._answer(worker)
        data = ctypes.string_at(wave.address + wave.message, 8 * site.words * self.scene.lanes)
        for lane, words in enumerate(struct.iter_unpack(f"{site.words}Q", data)):
            if not wave.exec >> lane & 1:
                continue
            string_at = partial(self._string, worker, lane)
            if site.label == MESSAGE_PART:
                stream, is_last, count, *values = words
                values = _as_words(string_at(values[0])) if count == STRING_PART else values[:count]
                self._append((worker.group, worker.wave, lane), [stream], values, bool(is_last))
            else:
                self.write(_format(iter(words), partial(_string_by_address, string_at)))

    def _answer(self, worker: Worker[int]) -> None:
        for service, lane, words in self.host_calls.requests() if self.host_calls else ():
            if service != PRINTF_SERVICE:
                problem = f"the kernel calls the host's service {service}, and only printing is simulated"
                raise self.scene.stopped("trap", Account(problem), worker, worker.wave)
            head = words[0]
            values = words[1 : 1 + (head >> _COUNT_AT & 7)]
            self._append((worker.group, worker.wave, lane), [], values, bool(head & _ENDS))
            words[0] = head & ~_BEGINS

    def _append(self, thread: _Thread, start: list[int], values: list[int], is_last: bool) -> None:
        self.unfinished.setdefault(thread, start).extend(values)
        if is_last:
            words = iter(self.unfinished.pop(thread))
            is_error, text = next(words, 0) & 1, _format(words, _inline_string)
            if is_error:
                self.errors[thread] = self.errors.get(thread, "") + text
            else:
                self.write(text)

    def _string(self, worker: Worker[int], lane: int, address: int) -> bytes:
        area, offset = self.scene.locate(address)
        if area is None or not 0 <= offset < area.size:
            return b"(null)"
        private = worker.private + worker.wave_at(worker.wave).private + lane * worker.private_size
        base = {Space.GLOBAL: 0, Space.LDS: worker.lds, Space.PRIVATE: private}[Space(area.space)]
        data = ctypes.string_at(base + area.start + offset, min(area.size - offset, _LONGEST_STRING))
        return data.partition(b"\0")[0]


def _as_words(text: bytes) -> list[int]:
    return [int.from_bytes(text[at : at + 8], "little") for at in range(0, len(text) + 1, 8)]


def _string_by_address(string_at: Callable[[int], bytes], words: Iterator[int]) -> bytes:
    return string_at(next(words, 0))


def _inline_string(words: Iterator[int]) -> bytes:
    text = b""
    for word in words:
        part, end, _ = word.to_bytes(8, "little").partition(b"\0")
        text += part
        if end:
            break
    return text


def _format(words: Iterator[int], take_string: Callable[[Iterator[int]], bytes]) -> str:
    def string() -> str:
        return take_string(words).decode(errors="replace")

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
        if kind == "s":
            return (spec + "s") % string()
        word, bits = next(words, 0), _INTEGER_BITS.get(length, 64)
        if kind in "diuoxX":
            word %= 1 << bits
            return ((spec + kind) % (signed(word, bits) if kind in "di" else word)).replace("0o", "0")
        if kind in "cp":
            return (spec + "s") % (chr(word % 256) if kind == "c" else hex(word))
        [value] = struct.unpack("d", struct.pack("Q", word))
        if kind in "aA":
            text = re.sub(r"\.?0*p", "p", value.hex())
            return (start + "s") % (text.upper() if kind == "A" else text)
        return (spec + kind) % value

    return _CONVERSION.sub(convert, string())
