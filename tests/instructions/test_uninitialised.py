"""Bits from uninitialised LDS pass through an instruction only to the results that depend on them."""

import numpy as np
import pytest
from support.lanes import call, per_lane

import lanewise as lw

LANE = np.arange(64)


def run_with_padding(body, type, result, *, written, stored, chip="gfx942"):
    """`%x` comes from LDS, which only lanes in `written` have filled. Lanes in `stored` then store `%d`."""
    text = f"""
        %lds = llvm.mlir.addressof @lds : !llvm.ptr<3>
        %own = llvm.getelementptr %lds[%lane] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, {type}
        %zero = llvm.mlir.zero : {type}
        %nothing = llvm.mlir.zero : {result}
        %writes = llvm.trunc %written : i8 to i1
        llvm.cond_br %writes, ^write, ^read
      ^write:
        llvm.store %zero, %own : {type}, !llvm.ptr<3>
        llvm.br ^read
      ^read:
        %x = llvm.load %own : !llvm.ptr<3> -> {type}
        {body}
        %stores = llvm.trunc %stored : i8 to i1
        llvm.cond_br %stores, ^store, ^end
      ^store:
        %r = llvm.bitcast %d : {result} to {result}"""
    inputs = {"written": ("i8", written.astype(np.uint8)), "stored": ("i8", stored.astype(np.uint8))}
    lds = f"llvm.mlir.global internal @lds() {{addr_space = 3 : i32}} : !llvm.array<64 x {type}>"
    return per_lane(text, inputs, {"r": result}, chip=chip, declarations=lds)[0]


def assert_reaches_only(lanes, *arguments, **options):
    assert not run_with_padding(*arguments, stored=~lanes, **options)[~lanes].any()
    for lane in np.flatnonzero(lanes)[[0, -1]]:
        with pytest.raises(lw.KernelFault, match="uninitialised"):
            run_with_padding(*arguments, stored=lane == LANE, **options)


@pytest.mark.parametrize(
    "operands, reached",
    [((("%x", "%zero")), LANE // 16 == 1), (("%zero", "%x"), LANE % 16 == 5)],
    ids=["row", "column"],
)
def test_a_matrix_instruction_spreads_them_along_one_row_or_column(operands, reached):
    arguments = [
        *((name, "vector<4xf16>") for name in operands),
        ("%nothing", "vector<4xf32>"),
        *["$0:i32"] * 3,
    ]
    body = call("mfma.f32.16x16x16f16", arguments, "vector<4xf32>", "d")
    assert_reaches_only(reached, body, "vector<4xf16>", "vector<4xf32>", written=LANE != 37)


def test_a_permute_moves_them():
    body = "%d = rocdl.update.dpp %zero, %x with 257, 15, 15, false : i32"
    assert_reaches_only(LANE == 8, body, "i32", "i32", written=LANE != 9)


@pytest.mark.parametrize("kept, reached", [(0xFFFF0000, False), (0x0000FF00, True)])
def test_a_packed_conversion_replaces_those_of_its_own_half(kept, reached):
    selectors = 0x0C0C0C0C & ~kept | 0x03020100 & kept
    body = f"""
        %float = llvm.bitcast %zero : i32 to f32
        %packed = rocdl.cvt.pk.fp8.f32 %float, %float -> %x[true] : i32
        {call("perm", [("%x", "i32"), ("%packed", "i32"), f"${selectors}:i32"], "i32", "d")}"""
    if reached:
        assert_reaches_only(LANE == 3, body, "i32", "i32", written=LANE != 3)
    else:
        assert not run_with_padding(body, "i32", "i32", written=LANE != 3, stored=LANE >= 0).any()
