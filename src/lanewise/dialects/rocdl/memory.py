"""Buffers, loads into LDS, transposed loads and prefetches."""

from collections.abc import Iterator

from lanewise.dialects.rocdl.signature import Signature, Table
from lanewise.hardware.chips import Feature
from lanewise.hardware.lanes import TRANSPOSED_LOADS

_BUFFER_WRITES = {
    "store": "Stores `vdata` at",
    "atomic.fadd": "Atomically adds `vdata` to the float at",
    "atomic.fmax": "Atomically keeps the larger of `vdata` and the float at",
    "atomic.smax": "Atomically keeps the larger of `vdata` and the signed integer at",
    "atomic.umin": "Atomically keeps the smaller of `vdata` and the unsigned integer at",
}
_IN_BUFFER = "byte `offset + soffset` of a buffer. Out of range"


def _buffer_ops(prefix: str, address: str, swap_syntax: str, traits: str) -> Iterator[tuple[str, Signature]]:
    yield (
        f"{prefix}.load",
        Signature(
            f"Loads from {_IN_BUFFER}, it gives 0.",
            address,
            "any*",
            "$* attr-dict `:` type($res)",
            traits=traits,
        ),
    )
    for name, action in _BUFFER_WRITES.items():
        doc = f"{action} {_IN_BUFFER}, it does nothing."
        syntax = "$* attr-dict `:` type($vdata)"
        more = "" if name == "store" else " old"
        yield f"{prefix}.{name}", Signature(doc, f"vdata:any* {address}", "", syntax, traits=traits + more)
    doc = f"Atomically replaces `cmp` by `src`, giving the old value, at {_IN_BUFFER}, it does nothing."
    yield (
        f"{prefix}.atomic.cmpswap",
        Signature(doc, f"src:any* cmp:=src {address}", "=src", swap_syntax, traits=traits),
    )


_TO_LDS = (
    "Each lane copies `size` bytes from {} to its own slot after `ldsPtr + offset`, through no register."
)
_COPY = "$* `,` $size `,` $offset `,` $aux attr-dict"
_POINTER_TYPES = " attr-dict `:` type($globalPtr) `,` type($ldsPtr)"
_SHORT_POINTER = "custom<ShortType>(type($ptr))"
_DESCRIPTORS = "dgroup0:v4i32 dgroup1:v8i32"

_ACCESSES: Table = {
    "raw.ptr.buffer.load.lds": Signature(
        _TO_LDS.format("a buffer"),
        "rsrc:p8 ldsPtr:p3 size:i32! voffset:i32 soffset:i32 offset:i32! aux:i32!",
        "",
        "$* attr-dict",
        Feature.LOAD_TO_LDS,
    ),
    "global.load.lds": Signature(
        _TO_LDS.format("`globalPtr + offset`"),
        "globalPtr:p1 ldsPtr:p3 #size:i32 #offset:i32 #aux:i32",
        "",
        _COPY,
        Feature.LOAD_TO_LDS,
    ),
    "load.to.lds": Signature(
        _TO_LDS.format("`globalPtr + offset`, a global or buffer pointer,"),
        "globalPtr:pointer* ldsPtr:p3 #size:i32 #offset:i32 #aux:i32",
        "",
        _COPY + " `:` custom<ShortType>(type($globalPtr))",
        Feature.LOAD_TO_LDS,
    ),
    **{
        f"global.load.async.to.lds.b{bits}": Signature(
            f"Each lane starts to copy {bits} bits to its `ldsPtr`. `s.wait.asynccnt` waits for them.",
            "globalPtr:p1 ldsPtr:p3 #offset:i32 #aux:i32",
            "",
            "$* `,` $offset `,` $aux" + _POINTER_TYPES,
            Feature.ASYNC_LDS,
        )
        for bits in (8, 32, 64, 128)
    },
    **{
        f"global.store.async.from.lds.b{bits}": Signature(
            f"Each lane starts to copy {bits} bits from its `ldsPtr`. `s.wait.asynccnt` waits for them.",
            "globalPtr:p1 ldsPtr:p3 #offset:i32 #aux:i32",
            "",
            "$* `,` $offset `,` $aux" + _POINTER_TYPES,
            Feature.ASYNC_LDS,
            newer=True,
        )
        for bits in (8, 32, 64, 128)
    },
    "ptr.s.buffer.load": Signature(
        "Loads from byte `offset` of a buffer through the scalar cache. Out of range, it gives 0.",
        "rsrc:p8 offset:i32 #aux:i32",
        "any*",
        "$* `,` $aux attr-dict `:` type($res)",
        newer=True,
        in_llvm=False,
    ),
    **{
        f"cluster.load.async.to.lds.b{bits}": Signature(
            f"Each lane starts to copy {bits} bits to LDS, together with the workgroups in `mask`.",
            "globalPtr:p1 ldsPtr:p3 #offset:i32 #cpol:i32 mask:i32",
            "",
            "$globalPtr `,` $ldsPtr `,` $offset `,` $cpol `,` $mask" + _POINTER_TYPES,
            Feature.CLUSTERS,
        )
        for bits in (8, 32, 64, 128)
    },
    **{
        f"tensor.{name}{suffix}": Signature(
            f"Starts to copy a tile of up to {rank} dimensions {direction} LDS, as the descriptors say.",
            f"{_DESCRIPTORS} {more} #cachePolicy:i32",
            "",
            "attr-dict $* `cachepolicy` $cachePolicy `:` type($dgroup0) `,` type($dgroup1)",
            Feature.TENSOR_DMA,
        )
        for name, direction in (("load.to.lds", "into"), ("store.from.lds", "out of"))
        for suffix, rank, more in (("", 5, "dgroup2:v4i32 dgroup3:v4i32"), (".d2", 2, ""))
    },
    **{
        name: Signature(
            f"Loads {load.items} values of {load.element_bits} bits a lane, and transposes them across lanes "
            "into the order that matrix instructions take.",
            "ptr:p3" if name.startswith("ds.") else "ptr:p1",
            "any*",
            f"$ptr attr-dict `:` {_SHORT_POINTER if '.read.' in name else 'type($ptr)'} `->` type($res)",
            load.needs,
        )
        for name, load in TRANSPOSED_LOADS.items()
    },
    **{
        f"{space}.prefetch": Signature(
            "Brings the line at `ptr` into the cache that `scope` names.",
            f"ptr:{pointer} #scope:i32",
            "",
            "$ptr `,` `scope` $scope attr-dict `:` type($ptr)",
            Feature.PREFETCH,
        )
        for space, pointer in (("flat", "p0"), ("global", "p1"))
    },
}

# The copies to LDS for which LLVM adds no wait, and the plain copy that each is like.
MARKED_COPIES = {
    "raw.ptr.buffer.load.async.lds": "raw.ptr.buffer.load.lds",
    "global.load.async.lds": "global.load.lds",
    "load.async.to.lds": "load.to.lds",
}


def _marked(plain: str) -> Signature:
    row = _ACCESSES[plain]
    from_buffer = plain.startswith("raw.")
    return row._replace(
        doc=f"Like `rocdl.{plain}`, but LLVM adds no wait: the copy has ended only after `wait.asyncmark`.",
        inputs=row.inputs.replace("aux:i32!", "#aux:i32"),
        syntax="$* `,` $aux attr-dict" if from_buffer else _COPY.removesuffix(" attr-dict") + _POINTER_TYPES,
        newer=True,
        in_llvm=False,
    )


_ACCESSES |= {name: _marked(plain) for name, plain in MARKED_COPIES.items()}

OPS: Table = {
    "make.buffer.rsrc": Signature(
        "A buffer descriptor for `numRecords` bytes at `base`, or that many records if `stride` is not 0.",
        "base:pointer* stride:i16 numRecords:i64 flags:i32",
        "pointer*",
        "$* attr-dict `:` custom<ShortType>(type($base)) `to` custom<ShortType>(type($res))",
        traits="pure",
    ),
    **dict(
        _buffer_ops(
            "raw.ptr.buffer",
            "rsrc:p8 offset:i32 soffset:i32 aux:i32!",
            "$* attr-dict `:` type($res)",
            "memory",
        )
    ),
    **dict(
        _buffer_ops(
            "raw.buffer",
            "rsrc:v4i32 offset:i32 soffset:i32 aux:i32!",
            "attr-dict `(` $* `)` `:` type($res) `,` type($rsrc)",
            "",
        )
    ),
    **{name: row._replace(traits="memory") for name, row in _ACCESSES.items()},
}
