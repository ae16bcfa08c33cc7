"""Show which lane holds each element of a matrix instruction, or which lane reads which."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from lanewise.cli.output import write_output
from lanewise.ir.diagnostics import Error
from lanewise.report.layout import layout
from lanewise.report.layout_matrix import MatrixPicture
from lanewise.report.tables import TEXT_FORMATS, Table

_MODIFIERS = {
    "cbsz": "each 2**N blocks share one A",
    "abid": "which of those blocks supplies it; in SMFMAC, which set of indices",
    "blgp": "how B moves between lanes; for f64, which of A, B and C are negated",
    "opsel": "the high halves of C and D on RDNA3; in SWMMAC, which set of indices",
    "neg": "bits 0, 1 and 2 negate A, B and C in WMMA",
    "neg_hi": "likewise for the high halves of A and B; bit 2 takes C's absolute value",
    "opsel_a": "where A's scales are",
    "opsel_b": "where B's scales are",
    "row_mask": "the rows that DPP writes",
    "bank_mask": "the banks that DPP writes",
}
_QUESTIONS = ("details", "operand", "by", "element", "lane", "register")


def number(text: str) -> int:
    return int(text, 0)


def indices(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("chip", help="such as gfx942, CDNA3 or MI300X")
    parser.add_argument(
        "instruction", nargs="?", help="such as v_mfma_f32_16x16x16_f16 or row_shr:1; leave out for a list"
    )
    parser.add_argument("--wave", type=int, metavar="LANES", help="RDNA takes 64 as well as 32")
    parser.add_argument("--json", action="store_true", help="print everything as JSON")
    parser.add_argument("--html", metavar="OUT", help="write a page with hover")
    parser.add_argument("--format", choices=list(TEXT_FORMATS), default="text", help="of the tables")
    parser.add_argument("--transpose", action="store_true", help="swap the rows and columns of the tables")

    ask = parser.add_argument_group("questions about a matrix instruction")
    ask.add_argument("--details", action="store_true", default=None, help="only its facts and formulas")
    ask.add_argument("--operand", help="only A, B, C, D, index, scaleA or scaleB")
    ask.add_argument("--by", choices=["element", "lane"], help="where each element is, or what each lane has")
    ask.add_argument("--element", type=indices, metavar="ROW,COL[,BLOCK]", help="where this element is")
    ask.add_argument("--lane", type=int, metavar="N", help="what this lane holds")
    ask.add_argument("--register", type=int, metavar="N", help="what this register holds")
    ask.add_argument("--inputs", action="store_true", help="also what those elements of D are computed from")

    fields = parser.add_argument_group("modifiers")
    for name, meaning in _MODIFIERS.items():
        fields.add_argument("--" + name.replace("_", "-"), type=number, metavar="N", help=meaning)
    fields.add_argument("--bound-ctrl", action="store_true", default=None, help="no source gives 0 in DPP")
    fields.add_argument(
        "--dense", action="store_true", default=None, help="number a sparse A's columns as if it were dense"
    )
    for side in "ab":
        fields.add_argument(f"--{side}-type", metavar="TYPE", help="in f8f6f4 instructions, such as f4E2M1FN")


def run(args: Namespace) -> None:
    names = (*_MODIFIERS, "bound_ctrl", "dense", "a_type", "b_type")
    modifiers = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    picture = layout(args.chip, args.instruction, wave=args.wave, **modifiers)
    asked = [name for name in _QUESTIONS if getattr(args, name) is not None]
    if args.inputs:
        asked.append("inputs")
    if asked and not isinstance(picture, MatrixPicture):
        raise Error(f"--{asked[0]} is a question about a matrix instruction")
    if asked and (args.json or args.html):
        raise Error(f"--{asked[0]} narrows the tables, but --json and --html always hold everything")
    if args.html:
        write_output(args.html, picture.html())
    if args.json:
        write_output(None, picture.json() + "\n")
    elif not args.html:
        answer = _answer(picture, args) if asked and isinstance(picture, MatrixPicture) else None
        write_output(None, picture.text(args.format, args.transpose, answer) + "\n")


def _answer(picture: MatrixPicture, args: Namespace) -> list[Table]:
    if args.details:
        return picture.details()
    if (args.element, args.lane, args.register) == (None, None, None):
        if args.inputs:
            raise Error("--inputs needs --element, --lane or --register")
        return picture.tables(args.operand, args.by or "element")
    operand = args.operand or "D"
    found = picture.held(operand, args.lane, args.register)
    if args.element:
        if len(args.element) not in (2, 3):
            raise Error("--element takes ROW,COL or ROW,COL,BLOCK")
        found = [slot for slot in picture.find(operand, *args.element) if slot in found]
    if not args.inputs:
        return [picture.listing(found)]
    if operand != "D":
        raise Error(f"--inputs is for elements of D, not of {operand}")
    return list(map(picture.calculation, found)) or [picture.listing([])]
