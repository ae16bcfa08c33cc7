"""Ops by which a lane reads a value from another lane of its wave."""

from __future__ import annotations

from lanewise.dialects.amdgpu.common import amdgpu
from lanewise.hardware.lanes import DPP_CONTROLS, pack_selectors
from lanewise.ir.attributes import UNIT, ArrayAttr, IntegerAttr
from lanewise.ir.constraints import AnyFloat, AnyInteger, Signless, any_of, scalar_or_vector, vector_of
from lanewise.ir.core import Op
from lanewise.ir.fields import Attr, Operand, Result
from lanewise.ir.kinds import ANY, BOOL, Int
from lanewise.ir.types import i32, index

DPP_KIND = amdgpu.enum(
    "dpp_perm",
    "quad_perm row_shl row_shr row_ror wave_shl wave_shr wave_ror wave_rol row_mirror row_half_mirror "
    "row_bcast_15 row_bcast_31",
)
_LANE_DATA = any_of(Signless, AnyFloat, vector_of(Signless, AnyFloat, rank=1))


def _dpp_table() -> str:
    controls = [DPP_CONTROLS[kind] for kind in DPP_KIND.cases]
    return "\n    ".join(
        f"| `{control.name}` | {control.meaning} | {'gfx9' if control.needs else 'all'} |"
        for control in controls
    )


@amdgpu.op("dpp", pure=True, convergent=True)
class Dpp(Op):
    __doc__ = f"""Each lane reads `src` from the lane that `kind` picks, or keeps its own `old`.

    A row is 16 neighbouring lanes, and a bank is 4 neighbouring lanes of a row. "Left" moves values toward
    lower lanes. `quad_perm([a, b, c, d])` takes four selectors from 0 to 3. `row_shl(n : i32)`, `row_shr` and
    `row_ror` take a distance n from 1 to 15. The other kinds take nothing.

    | kind | who reads whom | chips |
    |---|---|---|
    {_dpp_table()}

    The result in lane L is the first of these that applies:

    1. Its own `old`, if bit `L / 16` of `row_mask` or bit `L % 16 / 4` of `bank_mask` is clear. The masks
       choose which lanes are written, never which can be read.
    2. If L has no source, or its source lane is inactive: zero with `bound_ctrl = true`, else its own `old`.
    3. The `src` of its source lane.

    A value narrower than 32 bits is widened for the move, and a wider one moves 32 bits at a time.
    """

    old = Operand(scalar_or_vector(AnyInteger, AnyFloat, index))
    src = Operand(like=old)
    kind = Attr(DPP_KIND)
    perm_argument = Attr(ANY, optional=True, name="permArgument")
    row_mask = Attr(i32, default=15)
    bank_mask = Attr(i32, default=15)
    bound_ctrl = Attr(BOOL, default=False)
    result = Result(like=old)
    syntax = "$old $src $kind (`(` $perm_argument^ `)`)? attr-dict `:` type($result)"

    @property
    def control(self) -> int:
        """The instruction's encoding of the kind and its argument."""
        control, argument = DPP_CONTROLS[self.kind], self.perm_argument
        if argument and self.kind == "quad_perm":
            return pack_selectors([selector.value for selector in argument.value], 2)
        return control.base + (argument.value if argument and control.has_argument else 0)

    def verify(self) -> None:
        if self.src.type.element.bits > 64:
            raise self.error(f"moves numbers of up to 64 bits, not {self.src.type.element}")
        control, argument = DPP_CONTROLS[self.kind], self.perm_argument
        if self.kind == "quad_perm":
            selectors = argument.value if isinstance(argument, ArrayAttr) else ()
            valid = len(selectors) == 4 and all(
                isinstance(selector, IntegerAttr) and selector.value in range(4) for selector in selectors
            )
            wanted = "four selectors from 0 to 3, as in quad_perm([1, 0, 3, 2])"
        elif control.has_argument:
            valid = Int(i32, control.arguments).accepts(argument)
            wanted = f"a distance from 1 to 15, as in {self.kind}(1 : i32)"
        else:
            valid, wanted = argument in (None, UNIT), "no argument"
        if not valid:
            raise self.error(f"{self.kind} takes {wanted}, but has {argument or 'none'}")


@amdgpu.op("swizzle_bitmode", pure=True, convergent=True)
class SwizzleBitmode(Op):
    """Lane i of each 32 reads `src` from lane `((i & and_mask) | or_mask) ^ xor_mask` of the same 32.

    Each mask is from 0 to 31: `and_mask` keeps bits of the lane number, `or_mask` then sets bits, and
    `xor_mask` then flips bits. So `31 0 1` swaps neighbours, and `0 5 0` gives every lane the value of lane 5
    (lane 37 in the upper half of a wave of 64). Nothing crosses between the halves. Every active lane is
    written, so there is no `old`; one that reads an inactive lane gets zero. No LDS is used.

    A value narrower than 32 bits is widened for the move, and a wider one moves 32 bits at a time.
    """

    src = Operand(_LANE_DATA)
    and_mask, or_mask, xor_mask = Attr(i32), Attr(i32), Attr(i32)
    result = Result(like=src)
    syntax = "$src $and_mask $or_mask $xor_mask attr-dict `:` type($result)"


@amdgpu.op("permlane_swap", pure=True, convergent=True)
class PermlaneSwap(Op):
    """Lane L reads `src` from lane `L xor row_length`.

    With 16, lanes 0-15 trade with 16-31, and 32-47 with 48-63 (gfx950 and gfx1250). With 32, the halves of
    the wave trade (gfx950). There are no masks and no `old`: every active lane is written.

    The flags matter only when the partner lane is inactive. `fetch_inactive` reads its register anyway.
    Otherwise `bound_ctrl` gives zero, and without it the lane keeps its own `src`. AMD's pseudocode leaves
    inactive lanes out, so keep both partners active where the result matters.

    A value narrower than 32 bits is widened for the move, and a wider one moves 32 bits at a time.
    """

    src = Operand(_LANE_DATA)
    row_length = Attr(Int(i32, (16, 32)))
    fetch_inactive = Attr(BOOL, default=False)
    bound_ctrl = Attr(BOOL, default=False)
    result = Result(like=src)
    syntax = "$src $row_length attr-dict `:` type($result)"


@amdgpu.op("permlane_var", newer=True, pure=True, convergent=True)
class PermlaneVar(Op):
    """Each lane reads `src` from lane `selector % 16` of its own row of 16. Needs gfx12.

    With `cross`, it reads that lane of the other row of its pair. The flags are those of `amdgpu.permlane_swap`.
    """

    src, selector = Operand(_LANE_DATA), Operand(i32)
    cross = Attr(BOOL, default=False)
    fetch_inactive = Attr(BOOL, default=False)
    bound_ctrl = Attr(BOOL, default=False)
    result = Result(like=src)
    syntax = (
        "$src `,` $selector oilist(`cross` `(` $cross `)` | `fetch_inactive` `(` $fetch_inactive `)` "
        "| `bound_ctrl` `(` $bound_ctrl `)`) attr-dict `:` type($result)"
    )
