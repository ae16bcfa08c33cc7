"""Real kernels raise nothing. Without any one of their barriers and waits they fault, or it is shown to be spare."""

import runpy
from itertools import groupby, takewhile
from unittest.mock import patch

import numpy as np
import pytest
from support import shared

import lanewise as lw
from lanewise import kernels
from lanewise.hardware.counters import encode_waitcnt
from lanewise.program import load
from lanewise.target import make_target

rng = np.random.default_rng(0)
# The sizes are ragged, so that the loops for the edges run too.
A, B = rng.standard_normal((2, 128, 424)).astype(np.float16)
HEADS = rng.standard_normal((3, 1, 330, 64)).astype(np.float16)
ROWS = rng.standard_normal((2, 3000)).astype(np.float32)
FP4 = rng.integers(0, 256, (128, 592), np.uint8), rng.integers(125, 130, (128, 37), np.uint8)
FP8 = rng.standard_normal((128, 680)).astype(lw.f8e4m3fn.numpy)
SCALED = FP8, np.ones((128, 6), np.float32), FP8, np.ones((1, 6), np.float32)
PAGES = rng.standard_normal((2, 20, 1, 32, 32)).astype(lw.f8e4m3fn.numpy)
DECODING = HEADS[0, :, :8, :32], *PAGES, np.arange(20, dtype=np.int32)[None], np.int32([600])
LIBRARY = {
    **{f"block_scaled-{chip}": (kernels.matmul_block_scaled, *SCALED) for chip in ("gfx950", "gfx1201")},
    **{f"paged-{chip}": (kernels.paged_attention, *DECODING) for chip in ("gfx950", "gfx1201")},
    **{f"matmul-{chip}": (kernels.matmul, A, B.T) for chip in ("gfx942", "gfx950", "gfx1100", "gfx1201")},
    **{f"attention-{chip}": (kernels.flash_attention, *HEADS) for chip in ("gfx942", "gfx950", "gfx1201")},
    "matmul_mxfp4-gfx950": (kernels.matmul_mxfp4, *FP4, *FP4),
    "softmax-gfx942": (kernels.softmax, ROWS),
    "rms_norm-gfx1201": (kernels.rms_norm, ROWS, ROWS[0]),
}
GENERATED = [
    *(f"iree_{name}-gfx942" for name in ("attention", "matmul_f16", "matmul_fnuz", "matmul_odd", "softmax")),
    *(f"iree_{name}-gfx950" for name in ("convolution", "matmul_dma", "matmul_fp8", "mxfp4")),
    *(f"iree_{name}-gfx1100" for name in ("matmul_bf16", "matmul_i8", "softmax")),
    *(f"iree_{name}-gfx1201" for name in ("attention", "matmul_f16")),
    *(
        "wave_gemm_buffer-gfx942",
        "wave_gemm_prefetch-gfx942",
        "wave_attention_causal-gfx950",
        "wave_gemm-gfx1201",
    ),
]
# Those that are spare for a reason that the order of the ops does not show, by their positions.
SPARE = {
    # A product has one step at the edge. It stores to a tile that no wave has read since the last barrier, and
    # on gfx950 by plain stores, so that no load to LDS is under way.
    "matmul-gfx942": [2],
    "matmul-gfx1100": [2],
    "matmul-gfx1201": [5],
    "block_scaled-gfx1201": [5],
    "matmul-gfx950": [8, 9, 10],
    "matmul_mxfp4-gfx950": [9, 10],
    # The wait for the second tile covers the first too.
    "block_scaled-gfx950": [9],
    "attention-gfx950": [9],
    # The second reduction has LDS of its own, so it overwrites nothing that the first reads.
    "iree_softmax-gfx942": [2],
    "iree_softmax-gfx1100": [2],
}


def first_launch(name):
    chip = name.partition("-")[2]
    with patch.object(lw, "simulate", wraps=lw.simulate) as simulate:
        if name in LIBRARY:
            function, *arrays = LIBRARY[name]
            function(*arrays, chip=chip)
        else:
            check = runpy.run_path(str(shared("cases/answers.py")))["check"]
            check(shared(f"cases/generated/{name}.mlir"), chip=chip)
    return simulate.call_args


def is_barrier_or_wait(op):
    name = op.attrs["intrin"].value if op.name == "llvm.call_intrinsic" else op.name
    text = op.asm_string if op.name == "llvm.inline_asm" else name.replace(".", "_")
    return any(word in text for word in ("s_barrier", "rocdl_barrier", "s_wait", "wait_asyncmark"))


def uses_lds(op, *actions):
    return any(word in op.name for word in actions) and any("ptr<3>" in str(v.type) for v in op.operands)


def is_spare(op, ops, chip):
    """A barrier with no access to LDS on one side, or a wait for LDS after no store: used loads are complete."""
    before, after = ops[: ops.index(op)], ops[ops.index(op) + 1 :]
    if "barrier" in op.name:
        return not all(
            any(uses_lds(each, "load", "store", "read") for each in side) for side in (before, after)
        )
    is_for_lds = op.name == "rocdl.s.wait.dscnt" or (
        op.name == "rocdl.s.waitcnt" and op.bitfield == encode_waitcnt(chip, {"lgkm": 0})
    )
    since_barrier = takewhile(lambda each: "s.barrier" not in each.name, reversed(before))
    return is_for_lds and not any(uses_lds(each, "store") for each in since_barrier)


@pytest.mark.parametrize(
    "name",
    [
        name if name == "softmax-gfx942" else pytest.param(name, marks=pytest.mark.slow)
        for name in (*LIBRARY, *GENERATED)
    ],
)
def test_each_barrier_and_wait_is_missed(name):
    (source, *args), options = first_launch(name)
    target = make_target(options["chip"])
    module = load(source, target).lowered(target)
    ops, unexplained = list(module.walk()), []
    targets = [op for op in ops if is_barrier_or_wait(op)]
    # Equal waits in a row stand in for each other, so they go together.
    runs = [
        list(run)
        for _, run in groupby(targets, lambda op: (op.name, op.parent, op.attrs, "barrier" in op.name and op))
    ]
    for position, removed in enumerate(runs):
        block, whole = removed[0].parent, removed[0].parent.ops
        block.ops = [op for op in whole if op not in removed]
        try:
            lw.simulate(module, *args, **options)
            if not is_spare(removed[0], ops, target.chip):
                unexplained.append(position)
        except lw.KernelFault as fault:
            assert fault.kind in ("lds-race", "early-read", "uninitialised-lds", "deadlock")
        block.ops = whole
    assert runs and unexplained == SPARE.get(name, [])
