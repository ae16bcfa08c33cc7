"""Ids and sizes, cross-lane moves, and the hardware's approximate math."""

from lanewise.dialects.rocdl.signature import Signature, Table
from lanewise.hardware.chips import Feature
from lanewise.hardware.lanes import DPP_CONTROLS

_REGISTER = "(`range` $range^)? attr-dict `:` type($res)"
_TWO_TO_ONE = "$* attr-dict `:` `(` type(${}) `,` type(${}) `)` `->` type($res)"

_IDS = {
    "workitem.id": ("This thread's position in its workgroup", "i32?"),
    "workgroup.id": ("This workgroup's position in the grid", "i32?"),
    "cluster.id": ("The position of this workgroup's cluster; undefined on chips without clusters", "i32?"),
    "workgroup.dim": ("The number of threads in a workgroup", "any"),
    "grid.dim": ("The number of workgroups in the grid", "any"),
}

_MATH = {
    "sin": "The sine of an angle that is given in turns",
    "cos": "The cosine of an angle that is given in turns",
    "exp": "e to the power of `arg` (LLVM 22 has no such intrinsic, so no chip takes it)",
    "exp2": "2 to the power of `arg`",
    "log": "The logarithm to base 2",
    "rcp": "The reciprocal",
    "rsq": "The reciprocal of the square root",
    "sqrt": "The square root",
    "tanh": "The hyperbolic tangent",
}

OPS: Table = {
    **{
        f"{name}.{axis}": Signature(f"{doc}, along {axis}.", "", type, _REGISTER, traits="pure range")
        for name, (doc, type) in _IDS.items()
        for axis in "xyz"
    },
    **{
        name: Signature(doc, "", "i32?", _REGISTER, needs, "pure range", newer=True)
        for name, doc, needs in (
            ("wave.id", "This wave's position in its workgroup.", Feature.WAVE_ID),
            *(
                (
                    f"cluster.workgroup.id.{axis}",
                    f"This workgroup's position in its cluster, along {axis}.",
                    Feature.CLUSTERS,
                )
                for axis in "xyz"
            ),
        )
    },
    "wavefrontsize": Signature("The number of lanes in a wave.", "", "i32?", _REGISTER, traits="pure range"),
    **{
        f"mbcnt.{half}": Signature(
            f"`in1` plus the number of set bits of `in0` that stand for lanes below this one. "
            f"Bit 0 stands for lane {first}.",
            "in0:i32 in1:i32",
            "i32",
            _TWO_TO_ONE.format("in0", "in1"),
            traits="pure attributes",
        )
        for half, first in (("lo", 0), ("hi", 32))
    },
    "ballot": Signature(
        "A mask with a bit set for each active lane whose `pred` is true.",
        "pred:i1",
        "any*",
        "$pred attr-dict `:` type($res)",
        traits="convergent",
    ),
    "readfirstlane": Signature(
        "Every lane gets `src` of the lowest active lane.",
        "src:any*",
        "=src",
        "$src attr-dict `:` type($res)",
        traits="convergent",
    ),
    "readlane": Signature(
        "Every lane gets `src0` of lane `src1`, which must be the same in all lanes.",
        "src0:any* src1:i32",
        "=src0",
        _TWO_TO_ONE.format("src0", "src1"),
        traits="convergent",
    ),
    "ds_bpermute": Signature(
        "Each lane gets `src` of lane `index / 4`, modulo the wave size. An inactive lane supplies 0.",
        "index:i32 src:i32",
        "i32",
        _TWO_TO_ONE.format("index", "src"),
        traits="convergent",
    ),
    "ds_swizzle": Signature(
        """Moves `src` within each 32 lanes by the constant pattern `offset`. An inactive lane gives 0.

        Below 0x8000, lane L reads `((L & and) | or) ^ xor`, the masks being bits 0-4, 5-9 and 10-14. From
        0x8000 the low byte is a quad permute, from 0xC000 it is a rotation, and from 0xE000 an FFT order.
        `lanewise layout CHIP swizzle:OFFSET` draws any of them.""",
        "src:i32 offset:i32<65536!",
        "i32",
        _TWO_TO_ONE.format("src", "offset"),
        traits="convergent",
    ),
    "update.dpp": Signature(
        """Each lane gets `src` of the lane that the control `dppCtrl` names. A row is 16 lanes.

        Lane L is written only if bit `L / 16` of `rowMask` and bit `L % 16 / 4` of `bankMask` are set; any
        other lane gets `old`. The masks do not limit which lanes are read. A written lane whose source does
        not exist or is inactive gets 0 with `boundCtrl`, and `old` without.

        """
        + "\n        ".join(
            f"- `{each.name}` ({each.codes}): {each.meaning}." for each in DPP_CONTROLS.values()
        ),
        "old:any* src:=old #dppCtrl:i32 #rowMask:i32<16 #bankMask:i32<16 #boundCtrl:i1",
        "=old",
        "attr-dict $* `with` $dppCtrl `,` $rowMask `,` $bankMask `,` $boundCtrl `:` type($src)",
        traits="convergent",
    ),
    "permlanex16": Signature(
        """Lane i of a row of 16 gets `src0` of a lane in the other row of its pair.

        That lane's position is the 4-bit field number i of `src1` (fields 0-7) and `src2` (8-15). `fi`
        lets it read inactive lanes; otherwise such a read gives 0 with `boundControl`, and else `old`.""",
        "old:any* src0:=old src1:i32? src2:=src1 #fi:i1 #boundControl:i1",
        "=old",
        "attr-dict $* `,` $fi `,` $boundControl `:` type($src0) `,` type($src1)",
        Feature.PERMLANE16,
        "convergent",
    ),
    **{
        f"{name}.var": Signature(
            f"Each lane gets `src0` of lane `src1 % 16` of {row}. The flags are those of `permlanex16`.",
            "old:i32 src0:i32 src1:i32 #fi:i1 #boundControl:i1",
            "i32",
            "attr-dict $* `,` $fi `,` $boundControl `:` functional-type(operands, $res)",
            Feature.PERMLANE_VAR,
            "convergent",
            newer=True,
        )
        for name, row in (("permlane16", "its own row of 16"), ("permlanex16", "the other row of its pair"))
    },
    **{
        f"permlane{size}.swap": Signature(
            f"The odd groups of {size} lanes in `old` trade places with the even groups in `src`. "
            "The result holds both registers afterwards.",
            "old:i32 src:i32 #fi:i1 #boundControl:i1",
            "pair",
            "attr-dict $* `,` $fi `,` $boundControl `:` `(` type($old) `,` type($src) `)` "
            "`->` custom<ShortType>(type($res))",
            needs,
            "convergent",
        )
        for size, needs in ((16, Feature.PERMLANE16_SWAP), (32, Feature.PERMLANE32_SWAP))
    },
    **{
        name: Signature(
            f"{doc}, by the hardware's own approximation.",
            "arg:float",
            "float*",
            "$arg type($arg) attr-dict `->` type($res)",
            Feature.TANH if name == "tanh" else Feature.NONE,
            "pure",
            newer=name == "rsq",
        )
        for name, doc in _MATH.items()
    },
    "fmed3": Signature(
        "The middle one of three numbers, which clamps one of them between the other two.",
        "src0:floats* src1:=src0 src2:=src0",
        "=src0",
        "$* attr-dict `:` type($res)",
        traits="pure",
    ),
}
