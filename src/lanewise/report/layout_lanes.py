"""Pictures of which lane reads which: DPP, swizzles, permlanes and transposed loads."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

from lanewise.hardware import lanes
from lanewise.hardware.chips import Feature, chips_with, spell_chips
from lanewise.ir.diagnostics import Error, counted
from lanewise.report.layout_picture import Cell, Picture, checked_number, grid
from lanewise.report.page import Content, tag
from lanewise.report.tables import Json, Table
from lanewise.target import Target

# For each result, what each lane gets: an operand's name and a lane of it, or "old" or "zero" and no lane.
T = TypeVar("T")
Source = tuple[str, int | None]
Sources = dict[str, list[Source]]


class Move(NamedTuple):
    """A kind of cross-lane move. `sources` takes the wave size, the arguments, and then any modifiers."""

    arguments: str  # how they are written after the colon
    needs: Feature
    meaning: str
    sources: Callable[..., Sources]
    modifiers: tuple[str, ...] = ()


def _numbers(given: list[int], count: int, allowed: range) -> list[int]:
    if len(given) != count:
        raise Error(
            f"this takes {counted(count, 'number') if count else 'no numbers'} after its name, not {len(given)}"
        )
    return [checked_number("each number" if count > 1 else "the number", each, allowed) for each in given]


def _selectors(given: list[int], bits: int) -> int:
    return lanes.pack_selectors(_numbers(given, 1 << bits, range(1 << bits)), bits)


def _reading(wave: int, source: Callable[[int], int]) -> Sources:
    return {"result": [("src", source(lane)) for lane in range(wave)]}


def _dpp(
    control: lanes.DppControl,
    wave: int,
    given: list[int],
    row_mask: int = 15,
    bank_mask: int = 15,
    bound_ctrl: int = 0,
) -> Sources:
    if control.name == "quad_perm":
        argument = _selectors(given, 2)
    else:
        argument = sum(_numbers(given, control.has_argument, control.arguments))
    masks = checked_number("row_mask", row_mask, range(16)), checked_number("bank_mask", bank_mask, range(16))
    missing = "zero" if checked_number("bound_ctrl", bound_ctrl, range(2)) else "old"

    def source(lane: int) -> Source:
        if not lanes.dpp_writes(lane, *masks):
            return "old", None
        found = control.source(lane, argument)
        return (missing, None) if found is None else ("src", found)

    return {"result": list(map(source, range(wave)))}


def _dpp8(wave: int, given: list[int]) -> Sources:
    return _reading(wave, partial(lanes.dpp8_source, selectors=_selectors(given, 3)))


def _swizzle(wave: int, given: list[int]) -> Sources:
    if len(given) == 3:
        given = [lanes.swizzle_bitmode(*_numbers(given, 3, range(32)))]
    return _reading(wave, partial(lanes.swizzle_source, offset=_numbers(given, 1, range(2**16))[0]))


def _permlane16(other_row: bool, wave: int, given: list[int]) -> Sources:
    return _reading(
        wave, partial(lanes.permlane16_source, selectors=_selectors(given, 4), other_row=other_row)
    )


def _permlane64(wave: int, given: list[int]) -> Sources:
    return _reading(wave, partial(lanes.permlane64_source, wave=wave))


def _swap(size: int, wave: int, given: list[int]) -> Sources:
    found = [[lanes.permlane_swap_source(result, lane, size) for lane in range(wave)] for result in (0, 1)]
    return {f"result {name}": [("xy"[of], lane) for of, lane in each] for name, each in zip("xy", found)}


def _transposed(load: lanes.TransposedLoad, wave: int, given: list[int]) -> Sources:
    found = [[load.source(lane, item) for lane in range(wave)] for item in range(load.items)]
    return {f"item {item}": [(f"i{of}", lane) for lane, of in each] for item, each in enumerate(found)}


def _dpp_move(control: lanes.DppControl) -> Move:
    written = "S0,S1,S2,S3" if control.name == "quad_perm" else "N" if control.has_argument else ""
    modifiers = ("row_mask", "bank_mask", "bound_ctrl")
    return Move(written, control.needs, control.meaning, partial(_dpp, control), modifiers)


_OWN_ROW = "lane i of a row reads the lane of {} row that selector i names"
_SWAP = "the odd groups of {} lanes in x trade places with the even groups in y"
_TRANSPOSE = "lanes trade the {}-bit items (i0, i1, ...) that their addresses name"

MOVES: dict[str, Move] = {
    **{name: _dpp_move(control) for name, control in lanes.DPP_CONTROLS.items()},
    "dpp8": Move("S0,...,S7", Feature.DPP8, "as quad_perm, in groups of eight lanes", _dpp8),
    "swizzle": Move("OFFSET or AND,OR,XOR", Feature.NONE, "ds_swizzle, within each 32 lanes", _swizzle),
    "permlane16": Move(
        "S0,...,S15", Feature.PERMLANE16, _OWN_ROW.format("its own"), partial(_permlane16, False)
    ),
    "permlanex16": Move(
        "S0,...,S15", Feature.PERMLANE16, _OWN_ROW.format("the other"), partial(_permlane16, True)
    ),
    "permlane64": Move("", Feature.PERMLANE64, "lane L reads L xor 32, and in wave32 itself", _permlane64),
    "permlane16_swap": Move("", Feature.PERMLANE16_SWAP, _SWAP.format(16), partial(_swap, 16)),
    "permlane32_swap": Move("", Feature.PERMLANE32_SWAP, _SWAP.format(32), partial(_swap, 32)),
    **{
        name: Move("", load.needs, _TRANSPOSE.format(load.element_bits), partial(_transposed, load))
        for name, load in lanes.TRANSPOSED_LOADS.items()
    },
}

_OTHER_NAMES = {"rownewbcast": "row_share", "dsswizzle": "swizzle", "swizzlebitmode": "swizzle"}


def plain_name(name: str) -> str:
    """What is left of a name that assembly, LLVM and MLIR spell with different prefixes and separators."""
    return re.sub(r"^(rocdl\.|amdgpu\.|llvm\.amdgcn\.|__builtin_amdgcn_|v_)|[._]", "", name.strip().lower())


def parse_move(text: str) -> tuple[str, list[int]] | None:
    """The name and numbers in `row_shr:1`, `quad_perm:[1,0,3,2]`, `row_shr(1)` or `dpp:0x111`."""
    head, *words = re.split(r"[\s:,()\[\]]+", text.strip().rstrip(")]"))
    if plain_name(head) == "rowbcast" and words:
        head += words.pop(0)
    name = ({plain_name(name): name for name in (*MOVES, "dpp")} | _OTHER_NAMES).get(plain_name(head))
    if name is None:
        return None
    try:
        given = [int(word, 0) for word in words]
    except ValueError:
        raise Error(f"{text!r} has something other than numbers after its name") from None
    return _decoded(*_numbers(given, 1, range(0x200))) if name == "dpp" else (name, given)


def _decoded(code: int) -> tuple[str, list[int]]:
    if (found := lanes.decode_dpp(code)) is None:
        raise Error(f"{code:#x} is no DPP control")
    control, argument = found
    if control.name == "quad_perm":
        return control.name, [control.source(lane, argument) or 0 for lane in range(4)]
    return control.name, ([argument] if control.has_argument else [])


class LanePicture(Picture):
    def __init__(
        self, name: str, given: list[int], target: Target, modifiers: Mapping[str, int | str]
    ) -> None:
        move, self.target, self.modifiers = MOVES[name], target, modifiers
        _check_move(name, given, target, modifiers)
        self.name = f"{name}:{','.join(map(str, given))}" if given else name
        self.sources = move.sources(target.wave, given, **modifiers)
        written = "".join(f", {key}={value}" for key, value in modifiers.items())
        self.title = f"{self.name} on {target.chip}, wave{target.wave}{written}"
        self.summary = f"{move.meaning[0].upper()}{move.meaning[1:]}."

    def data(self) -> dict[str, Json]:
        results = {
            name: [{"operand": operand, "lane": lane} for operand, lane in sources]
            for name, sources in self.sources.items()
        }
        target: dict[str, Json] = {"chip": self.target.chip.name, "wave": self.target.wave}
        return {**target, "move": self.name, "given": self.modifiers, "results": results}

    def tables(self) -> list[Table]:
        tables = []
        for name, sources in self.sources.items():
            rows = [(label, *map(_spell, row)) for label, row in _in_rows(sources).items()]
            tables.append(Table(f"{name}: the lane that each lane reads", [("lane", *_COLUMNS), *rows]))
        return tables

    def _drawing(self) -> Content:
        read = {operand for sources in self.sources.values() for operand, lane in sources if lane is not None}
        before, after = [], []
        for operand in sorted(read, key=lambda name: (len(name), name)):
            cells = [self._operand_cell(operand, lane) for lane in range(self.target.wave)]
            before.append(grid(operand, _COLUMNS, _in_rows(cells)))
        for name, sources in self.sources.items():
            cells = [_result_cell(name, lane, source) for lane, source in enumerate(sources)]
            after.append(grid(name, _COLUMNS, _in_rows(cells)))
        return [
            [tag("h2", heading), tag("div", grids, class_="grids")]
            for heading, grids in (("Before", before), ("After: the lane that each lane read", after))
        ]

    def _operand_cell(self, operand: str, lane: int) -> Cell:
        every = self.sources.values()
        readers = sorted(
            {reader for each in every for reader, source in enumerate(each) if source == (operand, lane)}
        )
        tip = f"lane {lane} of {operand} is read by {', '.join(map(str, readers)) or 'no lane'}"
        return Cell(str(lane), tip, lane // 4, [f"{operand}.{lane}"])


_COLUMNS = [f"+{column}" for column in range(16)]


def _check_move(name: str, given: list[int], target: Target, modifiers: Mapping[str, int | str]) -> None:
    move, chip = MOVES[name], target.chip
    if move.needs not in chip.has:
        raise Error(f"{chip} has no {name}", note=f"available on {spell_chips(chips_with(move.needs))}")
    if name in lanes.TRANSPOSED_LOADS and target.wave != chip.wave:
        raise Error(f"{name} is drawn only for waves of {chip.wave} lanes")
    if bool(given) != bool(move.arguments):
        raise Error(f"write {name}:{move.arguments}" if move.arguments else f"{name} takes no numbers")
    for modifier in modifiers:
        if modifier not in move.modifiers:
            raise Error(
                f"{name} has no modifier {modifier}", help=f"it has {', '.join(move.modifiers) or 'none'}"
            )


def _in_rows(each_lane: list[T]) -> dict[str, list[T]]:
    return {str(first): each_lane[first : first + 16] for first in range(0, len(each_lane), 16)}


def _spell(source: Source) -> str:
    operand, lane = source
    return operand if lane is None else str(lane) if operand == "src" else f"{operand}:{lane}"


def _result_cell(name: str, lane: int, source: Source) -> Cell:
    operand, read = source
    if read is None:
        return Cell(operand, f"lane {lane} of {name} gets {operand}")
    return Cell(
        _spell(source),
        f"lane {lane} of {name} reads lane {read} of {operand}",
        read // 4,
        [f"{operand}.{read}"],
    )
