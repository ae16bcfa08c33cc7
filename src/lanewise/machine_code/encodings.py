"""How each family of chips lays out an instruction's bits, from "Microcode Formats" in the ISA manuals.

A layout is the encoding's leading bits, its size in bytes, and its fields as `name=lowest bit:width`.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

_ALU = {
    "sopp": "101111111 4 op=16:7 simm16=0:16",
    "sopc": "101111110 4 op=16:7 src0=0:8 src1=8:8",
    "sop1": "101111101 4 op=8:8 dst=16:7 src0=0:8",
    "sopk": "1011 4 op=23:5 dst=16:7 simm16=0:16",
    "sop2": "10 4 op=23:7 dst=16:7 src0=0:8 src1=8:8",
    "vop1": "0111111 4 op=9:8 dst=17:8 src0=0:9",
    "vopc": "0111110 4 op=17:8 src0=0:9 src1=9:8",
    "vop2": "0 4 op=25:6 dst=17:8 src0=0:9 src1=9:8",
}
_SOURCES = "dst=0:8 src0=32:9 src1=41:9 src2=50:9"
_SCALED = "dst=64:8 src0=96:9 src1=105:9 src2=114:9 scale0=32:9 scale1=41:9"
_SMEM = "dst=6:7 base=0:6 soffset=57:7"
_DS = "dst=56:8 address=32:8 data=40:8 data1=48:8 offset=0:16"
_FLAT = "op=18:7 dst=56:8 address=32:8 data=40:8 base=48:7"
_BUFFER = "data=40:8 address=32:8 resource=48:5 soffset=56:8 offset=0:12"
_WIDE_FLAT = "op=14:8 dst=32:8 address=64:8 data=55:8 base=0:7 offset=72:24 sve=49:1 scope=50:2 th=52:3"
_WIDE_BUFFER = (
    "op=14:8 data=32:8 address=64:8 resource=41:7 soffset=0:7 offset=72:24 "
    "idxen=63:1 offen=62:1 scope=50:2 th=52:3 tfe=22:1"
)

_GCN5 = _ALU | {
    "smem": f"110000 8 op=18:8 {_SMEM} offset=32:21 soe=14:1 imm=17:1 glc=16:1",
    "vop3p": f"110100111 8 op=16:7 {_SOURCES}",
    "vop3": f"110100 8 op=16:10 {_SOURCES} sdst=8:7",
    "ds": f"110110 8 op=17:8 {_DS} gds=16:1",
    "flat": f"110111 8 {_FLAT} segment=14:2 offset=0:13 glc=16:1 slc=17:1 lds=13:1",
    "buffer": f"111000 8 op=18:7 {_BUFFER} idxen=13:1 offen=12:1 glc=14:1 slc=17:1 lds=16:1 tfe=55:1",
    "typed buffer": "111010 8 op=15:4",
    "image": "111100 8 op=18:7",
    "export": "110001 8 op=0:0",
    "interpolation": "110101 4 op=16:2",
}
_CDNA2 = _GCN5 | {
    "ds": f"{_GCN5['ds']} acc=25:1",
    "flat": f"{_GCN5['flat']} scc=25:1 acc=55:1",
    "buffer": _GCN5["buffer"].replace("tfe=", "scc=15:1 acc="),
}
_CDNA3 = _CDNA2 | {
    "flat": f"110111 8 {_FLAT} segment=14:2 offset=0:13 sve=13:1 sc0=16:1 nt=17:1 sc1=25:1 acc=55:1",
    "buffer": f"111000 8 op=18:7 {_BUFFER} idxen=13:1 offen=12:1 sc0=14:1 nt=17:1 sc1=15:1 lds=16:1 acc=55:1",
}
_CDNA4 = {"scaled": f"1101001110101100 16 op=80:7 {_SCALED}"} | _CDNA3
_RDNA2 = _ALU | {
    "smem": f"111101 8 op=18:8 {_SMEM} offset=32:21 glc=16:1 dlc=14:1",
    "vop3p": f"11001100 8 op=16:8 {_SOURCES}",
    "vop3": f"110101 8 op=16:10 {_SOURCES} sdst=8:7",
    "ds": f"110110 8 op=18:8 {_DS} gds=17:1",
    "flat": f"110111 8 {_FLAT} segment=14:2 offset=0:12 glc=16:1 slc=17:1 dlc=12:1 lds=13:1",
    "buffer": f"111000 8 op=18:8 {_BUFFER} idxen=13:1 offen=12:1 glc=14:1 slc=54:1 dlc=15:1 lds=16:1 tfe=55:1",
    "typed buffer": "111010 8 op=16:3",
    "image": "111100 8 op=18:7 segment=0:1",
    "export": "111110 8 op=0:0",
    "interpolation": "110010 4 op=16:2",
}
_RDNA3 = _RDNA2 | {
    "smem": f"111101 8 op=18:8 {_SMEM} offset=32:21 glc=14:1 dlc=13:1",
    "flat": f"110111 8 {_FLAT} segment=16:2 offset=0:13 sve=55:1 glc=14:1 slc=15:1 dlc=13:1",
    "buffer": f"111000 8 op=18:8 {_BUFFER} idxen=55:1 offen=54:1 glc=14:1 slc=12:1 dlc=13:1 tfe=53:1",
    "typed buffer": "111010 8 op=15:4",
    "image": "111100 8 op=18:8",
    "interpolation": "11001101 8 op=16:7",
    "parameter": "11001110 4 op=20:2",
    "dual": "110010 8 op=22:4 dst=56:8 src0=0:9 src1=9:8",
    "dual y": "110010 8 op=17:5 dst=49:7 src0=32:9 src1=41:8",
}
_RDNA4 = _RDNA3 | {
    "smem": f"111101 8 op=13:6 {_SMEM} offset=32:24 scope=21:2 th=23:2",
    "ds": f"110110 8 op=18:8 {_DS}",
    "flat": f"111011 12 {_WIDE_FLAT} segment=24:2",
    "buffer": f"110001 12 {_WIDE_BUFFER}",
    "typed buffer": "111001 12 op=14:8",  # the encoding of samplers, as buffers now share one
    "image": "110100 12 op=14:8",
}
_CDNA5 = {
    "scaled": f"1100110000110101 16 op=80:8 {_SCALED}",
    "scaled16": f"1100110000111010 16 op=80:8 {_SCALED}",
    "dual3": "11001111 12 op=18:6 dst=64:8 src0=0:9 src1=48:8 src2=56:8",
    "dual3 y": "11001111 12 op=12:6 dst=88:8 src0=32:9 src1=72:8 src2=80:8",
    **_RDNA4,
    "smem": f"{_RDNA4['smem']} scale_offset=56:1 nv=20:1",
    "flat": f"{_RDNA4['flat']} scale_offset=48:1 nv=7:1",
    "buffer": f"{_RDNA4['buffer']} nv=7:1",
    "image": "110100 12 op=14:8 src0=64:8 src1=72:8 src2=80:8 src3=88:8",
}
FAMILIES = {
    "GCN5": _GCN5,
    "CDNA1": _GCN5,
    "CDNA2": _CDNA2,
    "CDNA3": _CDNA3,
    "CDNA4": _CDNA4,
    "RDNA2": _RDNA2,
    "RDNA3": _RDNA3,
    "RDNA3.5": _RDNA3,
    "RDNA4": _RDNA4,
    "CDNA5": _CDNA5,
}

# Where a source names one of these, a further word follows, with these fields.
DPP8, DPP8_INACTIVE, SDWA, DPP, WIDE_LITERAL, LITERAL = 233, 234, 249, 250, 254, 255
_EXTENSIONS = {
    "dpp": "src0=0:8 control=8:9 fi=18:1 bound_ctrl=19:1 neg0=20:1 abs0=21:1 neg1=22:1 abs1=23:1 "
    "bank_mask=24:4 row_mask=28:4",
    "dpp8": "src0=0:8 selectors=8:24",
    "sdwa": "src0=0:8 dst_sel=8:3 dst_unused=11:2 clamp=13:1 omod=14:2 sdst=8:7 has_sdst=15:1 "
    "src0_sel=16:3 sext0=19:1 neg0=20:1 abs0=21:1 scalar0=23:1 "
    "src1_sel=24:3 sext1=27:1 neg1=28:1 abs1=29:1 scalar1=31:1",
}
SEGMENTS = ("flat", "scratch", "global")


class Field(NamedTuple):
    lowest: int
    width: int

    def of(self, word: int) -> int:
        return word >> self.lowest & (1 << self.width) - 1


class Encoding(NamedTuple):
    name: str
    prefix: int
    prefix_width: int
    size: int
    fields: dict[str, Field]

    def opcode(self, word: int) -> int:
        """A segment is more bits of the opcode: it tells flat, scratch and global instructions apart."""
        segment = self.fields.get("segment")
        return self.fields["op"].of(word) | (segment.of(word) << 8 if segment else 0)

    def register_step(self, field: str) -> int:
        """Some fields leave out the low bits of a register's number."""
        if (self.name, field) in (("smem", "base"), ("dual y", "dst")):
            return 2
        return 4 if field == "resource" and self.size == 8 else 1


def _fields(words: list[str]) -> dict[str, Field]:
    pairs = (word.split("=") for word in words)
    return {name: Field(*map(int, place.split(":"))) for name, place in pairs}


@cache
def encodings(family: str) -> dict[str, Encoding]:
    """In the order in which to try them."""
    found = {}
    for name, layout in FAMILIES[family].items():
        prefix, size, *fields = layout.split()
        found[name] = Encoding(name, int(prefix, 2), len(prefix), int(size), _fields(fields))
    return found


def encoding_of(word: int, family: str) -> Encoding | None:
    first = word & 0xFFFFFFFF
    for encoding in encodings(family).values():
        if first >> 32 - encoding.prefix_width == encoding.prefix:
            return encoding
    return None


EXTENSIONS = {name: _fields(layout.split()) for name, layout in _EXTENSIONS.items()}
