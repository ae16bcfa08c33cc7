"""Has Wave compile one of its templates, and leaves its MLIR and LLVM IR in the current folder."""

import json
import sys
from pathlib import Path

import torch
import wave_lang.kernel.lang as tkl
from wave_lang.kernel.wave.compile import WaveCompileOptions, wave_compile
from wave_lang.kernel.wave.constraints import MMAType, ScaledMMAType
from wave_lang.kernel.wave.scheduling.schedule import SchedulingType
from wave_lang.kernel.wave.templates import conv, gemm, test_kernels, vanilla_attention
from wave_lang.kernel.wave.templates.attention_common import AttentionShape
from wave_lang.kernel.wave.utils.general_utils import get_default_scheduling_params


def matmul(shape, mma, dtype="float16", dynamic=False, **more):
    return gemm.get_gemm_kernel(shape, dynamic, MMAType[mma], getattr(torch, dtype), **more)


def transposed_matmul(shape, mma):
    return gemm.get_gemm_kernel_transpose_a_b(shape, False, MMAType[mma])


def attention(shape, mma, **more):
    heads, queries, keys, depth = shape
    sizes = AttentionShape(heads, heads, depth, depth, query_seq_len=queries, kv_seq_len=keys)
    return vanilla_attention.get_vanilla_attention_kernel(sizes, [MMAType[mma]] * 2, False, **more)


def convolution(shape):
    return *conv.get_igemm_conv2d("nhwc_hwcf", *shape, tkl.f16, tkl.f32), []


def mxfp4(shape, mma):
    return *test_kernels.get_broadcasted_scale_gemm_mxfp4(shape, ScaledMMAType[mma])[:2], []


def main(template, chip, options, **arguments):
    kernel, symbols, dynamic = globals()[template](**arguments)
    options["schedule"] = SchedulingType[options.get("schedule", "NONE")]
    settings = WaveCompileOptions(
        subs=get_default_scheduling_params() | symbols,
        dynamic_symbols=dynamic,
        target=chip,
        dump_intermediates=".",
        **options,
    )
    Path("kernel.mlir").write_text(wave_compile(settings, kernel).asm)
    launch = settings.kernel_launch_info
    grid = launch.grid(arguments["shape"] if dynamic else [])
    print(json.dumps({"grid": [int(size) for size in grid], "block": [int(size) for size in launch.blocks]}))


main(**json.loads(sys.argv[1]))
