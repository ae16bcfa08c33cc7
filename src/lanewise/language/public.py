"""The names of the language, as `lanewise` offers them."""

# ruff: noqa: F401

from types import FunctionType as _FunctionType

from lanewise.language.arithmetic import maximum, minimum, where
from lanewise.language.arrays import Array, Strided
from lanewise.language.atomics import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xor,
)
from lanewise.language.bitcasts import bitcast
from lanewise.language.dtypes import (
    DType,
    bf16,
    f4e2m1fn,
    f6e2m3fn,
    f6e3m2fn,
    f8e4m3fn,
    f8e4m3fnuz,
    f8e5m2,
    f8e5m2fnuz,
    f8e8m0fnu,
    f16,
    f32,
    f64,
    i4,
    i8,
    i16,
    i32,
    i64,
    u4,
    u8,
    u16,
    u32,
    u64,
)
from lanewise.language.dtypes import boolean as bool
from lanewise.language.functions import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cbrt,
    ceil,
    copysign,
    cos,
    cosh,
    dequantize,
    erf,
    erfc,
    exp,
    exp2,
    expm1,
    fast_exp2,
    floor,
    fma,
    isfinite,
    isinf,
    isnan,
    leading_zeros,
    log,
    log1p,
    log2,
    log10,
    popcount,
    quantize,
    rint,
    round_stochastic,
    rsqrt,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    trailing_zeros,
    trunc,
)
from lanewise.language.kernel import Kernel, kernel
from lanewise.language.lanes import (
    ballot,
    dpp,
    permlane_swap,
    read_lane,
    shuffle,
    swizzle,
    wave_all,
    wave_any,
    wave_max,
    wave_min,
    wave_reduce,
    wave_scan,
    wave_sum,
)
from lanewise.language.matrices import Matrix, matrix
from lanewise.language.memory import (
    barrier,
    dynamic_lds,
    lds,
    lds_barrier,
    load_to_lds,
    private,
    schedule_barrier,
    wait,
    wave_barrier,
)
from lanewise.language.ranges import no_unroll, unroll
from lanewise.language.raw_ops import amdgpu, rocdl
from lanewise.language.recording import capture
from lanewise.language.streams import Stream, copy, stream
from lanewise.language.threads import (
    block_dim,
    block_id,
    chip,
    grid_dim,
    lane_id,
    thread_id,
    wave_id,
    wave_size,
)
from lanewise.language.values import Fragment, Integer, LaneValue, Number
from lanewise.language.vectors import arange, full, vector, zeros
from lanewise.language.views import buffer, nontemporal

# Many are made from tables. Python's own messages, and help(), should call them what users do.
for _name, _value in list(globals().items()):
    while isinstance(_value, _FunctionType):
        _value.__name__ = _value.__qualname__ = _name
        _value = getattr(_value, "__wrapped__", None)
