"""The chips, and what each one has. Code asks `Feature.X in chip.has`, and never compares versions."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Flag, auto
from typing import NamedTuple


class Feature(Flag):
    """Something that only some chips have. `A | B in chip.has` asks for both."""

    NONE = 0

    # Matrix instructions
    MFMA = auto()
    MFMA_CDNA1 = auto()  # two-element bf16 and 32-bit i8 forms, which CDNA3 dropped
    MFMA_BF16_1K = auto()
    MFMA_F64 = auto()
    MFMA_CDNA3 = auto()  # 64-bit i8 and fp8 forms, and negation of f64 operands
    MFMA_XF32 = auto()
    MFMA_WIDE_K = auto()  # dense and sparse forms with twice CDNA3's k
    MFMA_SCALED = auto()
    SMFMAC = auto()
    WMMA = auto()  # any of the next three
    WMMA_REPEATED = auto()  # 16x16x16, with A and B repeated in every 16 lanes
    WMMA_SPREAD = auto()  # 16x16x16, with A and B spread over the wave; also SWMMAC
    WMMA_WIDE_K = auto()  # k from 32 to 128; also the scaled and sparse forms of that size

    # How MFMA adds narrow floats, where a source says. WMMA's way goes with its feature above.
    SUMS_EXACTLY = auto()
    SUMS_AS_TREE = auto()
    SUMS_ALIGNED = auto()

    # Dot products in one lane. Those of 4 and 8 integers of one sign are on all chips.
    DOT2_INT = auto()
    DOT_MIXED_SIGNS = auto()
    DOT2_F16 = auto()  # into f32
    DOT2_BF16 = auto()  # into f32
    DOT2C_BF16 = auto()
    DOT2_16BIT_RESULT = auto()
    DOT4_FP8 = auto()

    # Conversions and arithmetic
    MEDIAN = auto()  # med3 on f16 as well as f32
    FP8 = auto()  # conversions of either family
    FP8_FNUZ = auto()
    FP8_OCP = auto()
    CVT_SCALE = auto()  # cvt_scalef32_* on 1, 2 and 32 values
    CVT_SCALE_PK8 = auto()  # cvt_scale_pk8/pk16 and their narrowing twins
    CVT_FP8_F16 = auto()  # unscaled conversions between fp8 and f16
    CVT_E5M3 = auto()
    CVT_SR_HALF = auto()  # stochastic rounding of one f32 to 16 bits
    CVT_SR_PK_HALF = auto()  # and of two
    BITOP3 = auto()  # also ashr_pk and prng
    PACKED_INTEGERS = auto()  # add_max, add_min, sat_pk4 and perm_pk16
    MAD_F32 = auto()  # a multiply-add that rounds twice and flushes
    FMA_LEGACY = auto()
    BF16_MATH = auto()  # transcendentals on bf16
    TANH = auto()

    # Cross-lane
    DPP_WAVE = auto()  # wave shifts and rotates, row_bcast15 and row_bcast31
    DPP_ROW_SHARE = auto()  # row_share, which CDNA calls row_newbcast
    DPP_ROW_XMASK = auto()
    DPP8 = auto()
    PERMLANE16 = auto()  # permlane16 and permlanex16
    PERMLANE64 = auto()
    PERMLANE_VAR = auto()  # permlane16_var and permlanex16_var; also ds_bpermute_fi
    PERMLANE_GROUPS = auto()  # permlane_bcast, up, down and xor
    WAVE_WIDE_PERMUTE = auto()  # without it, ds_bpermute and ds_permute stay within each half of a wave64
    PERMLANE16_SWAP = auto()
    PERMLANE32_SWAP = auto()

    # Memory
    SCOPE_BITS = auto()  # the cache policy has sc0 and sc1 in place of glc
    SCOPE_FIELD = auto()  # it has a scope of two bits
    RAW_BUFFERS = auto()
    BUFFER_CACHE_SWIZZLE = auto()
    BUFFER_BOUNDS_SELECT = auto()  # word 3 of the descriptor chooses the bounds rule
    BUFFER_45_BIT_SIZE = auto()  # the descriptor has 45 bits of size, and no flags word
    BUFFER_FADD_F32 = auto()
    FADD_FLUSHES = auto()  # atomic adds of f32 to global memory take subnormals as zero
    BUFFER_FADD_F64 = auto()
    BUFFER_FADD_PK_F16 = auto()
    BUFFER_FADD_PK_BF16 = auto()
    BUFFER_FMAX_F32 = auto()
    BUFFER_FMAX_F64 = auto()
    LOAD_TO_LDS = auto()  # 1, 2 or 4 bytes a lane
    LOAD_TO_LDS_WIDE = auto()  # also 12 or 16
    ASYNC_LDS = auto()
    DS_READ_TR = auto()  # ds_read_tr*
    DS_LOAD_TR = auto()  # ds_load_tr*, and global_load_tr of 4- and 6-bit data
    GLOBAL_LOAD_TR = auto()  # global_load_tr of 8- and 16-bit data
    TENSOR_DMA = auto()
    PREFETCH = auto()
    SCALAR_PREFETCH = auto()
    MONITORS = auto()  # loads that watch a line, and sleeping until it changes
    ATOMIC_FMAX_NUM = auto()
    ORDERED_ADD = auto()
    SCALAR_WRITEBACK = auto()  # s_dcache_wb and its kin
    L1_WRITEBACK = auto()  # buffer_wbinvl1

    # Waiting and barriers
    WAITCNT = auto()  # s_waitcnt is accepted; the next three are its encodings
    WAITCNT_GFX9 = auto()
    WAITCNT_GFX10 = auto()
    WAITCNT_GFX11 = auto()
    SPLIT_COUNTERS = auto()  # s_wait_loadcnt and its kin, in place of s_waitcnt
    EXPORTS = auto()
    BACKOFF_BARRIER = auto()  # s_barrier needs no wait for global memory before it
    SPLIT_BARRIER = auto()
    NAMED_BARRIERS = auto()
    CLUSTERS = auto()
    GLOBAL_WAVE_SYNC = auto()

    # The wave's own state
    MEMTIME = auto()
    MESSAGE_RETURNS = auto()  # s_sendmsg_rtn
    TRACE_IMMEDIATE = auto()
    WAVE_ID = auto()
    VARIABLE_SLEEP = auto()
    WORKGROUP_PRIORITY = auto()


class Registers(NamedTuple):
    """One SIMD's vector registers. Sizes are per lane of the chip's default wave."""

    file: int
    granule: int  # a wave's share is rounded up to this
    addressable: int
    waves: int  # the most that one SIMD holds
    accumulators: str = "none"  # AGPRs: "none", in a "separate" file of the same size, or "shared"


class Lds(NamedTuple):
    size: int  # the most that one workgroup can have, in bytes
    banks: int  # as one wave sees them
    granule: int  # a workgroup's share is rounded up to this
    pool: int  # what the four SIMDs of a compute unit (on RDNA, a workgroup processor) share
    # The masks of lanes 0 to 31 that a read of 16 bytes serves together, where these are not neighbours.
    wide_read_groups: tuple[int, ...] = ()


class Chip(NamedTuple):
    name: str
    family: str
    elf_machine: int  # EF_AMDGPU_MACH_*
    waves: tuple[int, ...]  # the wave sizes, the default first
    lds: Lds
    registers: Registers
    has: Feature
    products: str = ""

    def __str__(self) -> str:
        return self.name

    # Kernels ask `lw.chip() == "gfx950"`, which must not be false on gfx950.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, (str, Chip)) and self.name == str(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def wave(self) -> int:
        return self.waves[0]

    @property
    def lds_bytes(self) -> int:
        return self.lds.size

    @property
    def fp8(self) -> tuple[str, ...]:
        """The MLIR types that instructions mean by fp8 and bf8, or nothing."""
        if Feature.FP8_FNUZ in self.has:
            return ("f8E4M3FNUZ", "f8E5M2FNUZ")
        return ("f8E4M3FN", "f8E5M2") if Feature.FP8_OCP in self.has else ()

    @property
    def summation(self) -> str:
        """The recipe by which its matrix instructions add narrow floats: see `matrix_forms.Rounding`."""
        return next((name for needs, name in _SUMMATIONS.items() if needs in self.has), "unknown")

    @property
    def max_buffer_bytes(self) -> int:
        return 2 ** (45 if Feature.BUFFER_45_BIT_SIZE in self.has else 32) - 1

    @property
    def buffer_format_bits(self) -> int:
        """The data format in word 3 of a descriptor, without which it is unbound. 0 if there is no such field."""
        if Feature.BUFFER_45_BIT_SIZE in self.has:
            return 0
        return 0x7F000 if Feature.BUFFER_BOUNDS_SELECT in self.has else 0x78000

    @property
    def max_grid_height(self) -> int:
        """Workgroups along y or z. From gfx12 on, the two ids share one register (RDNA4 ISA 3.5.3)."""
        return 1 << (16 if Feature.SPLIT_COUNTERS in self.has else 32)

    @property
    def max_wave_scratch(self) -> int:
        """The bytes of private memory that COMPUTE_TMPRING_SIZE can give one wave."""
        if Feature.SPLIT_COUNTERS in self.has:
            return 256 * (2**18 - 1)
        return 256 * (2**15 - 1) if Feature.WAITCNT_GFX11 in self.has else 1024 * (2**13 - 1)

    @property
    def version(self) -> tuple[int, int, int]:
        """Major, minor and stepping, for metadata and device libraries."""
        return int(self.name[3:-2]), int(self.name[-2], 16), int(self.name[-1], 16)


MAX_WORKGROUP_SIZE = 1024
WIDEST_ACCESS = 16  # the bytes that one load or store instruction moves for a lane

SIMDS = 4  # of a compute unit, or on RDNA of a workgroup processor
BANK_BYTES = 4
_KIB = 1024
_SUMMATIONS = {
    Feature.SUMS_EXACTLY: "cdna1",
    Feature.SUMS_AS_TREE: "cdna2",
    Feature.SUMS_ALIGNED: "cdna3",
    Feature.WMMA_REPEATED: "rdna3",
    Feature.WMMA_SPREAD: "rdna4",
}


def _features(added: str, to: Feature = Feature.NONE, without: str = "") -> Feature:
    def bits(names: str) -> int:
        return sum(Feature[name].value for name in names.split())

    return Feature((to.value | bits(added)) & ~bits(without))


_GCN3 = _features("DPP_WAVE WAVE_WIDE_PERMUTE EXPORTS WAITCNT")
_GCN5 = _features(
    "MEDIAN RAW_BUFFERS LOAD_TO_LDS WAITCNT_GFX9 DOT2_INT DOT2_F16 MAD_F32 SCALAR_WRITEBACK L1_WRITEBACK "
    "GLOBAL_WAVE_SYNC MEMTIME",
    to=_GCN3,
)
_CDNA1 = _features("MFMA MFMA_CDNA1 SUMS_EXACTLY BUFFER_FADD_F32 FADD_FLUSHES BUFFER_FADD_PK_F16", to=_GCN5)
_CDNA2 = _features(
    "MFMA_BF16_1K MFMA_F64 SUMS_AS_TREE DPP_ROW_SHARE BUFFER_FADD_F64 BUFFER_FMAX_F64 BACKOFF_BARRIER",
    to=_CDNA1,
    without="SUMS_EXACTLY EXPORTS",
)
_CDNA3 = _features(
    "MFMA_CDNA3 MFMA_XF32 SMFMAC SUMS_ALIGNED FP8 FP8_FNUZ BUFFER_CACHE_SWIZZLE SCOPE_BITS",
    to=_CDNA2,
    without="MFMA_CDNA1 SUMS_AS_TREE MAD_F32 L1_WRITEBACK FADD_FLUSHES",
)
_CDNA4 = _features(
    "MFMA_WIDE_K MFMA_SCALED FP8_OCP CVT_SCALE CVT_SR_HALF BITOP3 DOT2_BF16 DOT2C_BF16 PERMLANE16_SWAP "
    "PERMLANE32_SWAP BUFFER_FADD_PK_BF16 LOAD_TO_LDS_WIDE DS_READ_TR",
    to=_CDNA3,
    without="MFMA_XF32 SUMS_ALIGNED FP8_FNUZ",
)
_RDNA2 = _features(
    "MEDIAN DOT2_INT DOT2_F16 FMA_LEGACY DPP_ROW_SHARE DPP_ROW_XMASK DPP8 PERMLANE16 RAW_BUFFERS "
    "BUFFER_BOUNDS_SELECT BUFFER_FMAX_F32 BUFFER_FMAX_F64 ATOMIC_FMAX_NUM LOAD_TO_LDS WAITCNT_GFX10 "
    "BACKOFF_BARRIER EXPORTS WAITCNT GLOBAL_WAVE_SYNC MEMTIME TRACE_IMMEDIATE"
)
_RDNA3 = _features(
    "WMMA WMMA_REPEATED DOT_MIXED_SIGNS DOT2_BF16 DOT2_16BIT_RESULT PERMLANE64 BUFFER_FADD_F32 WAITCNT_GFX11 "
    "MESSAGE_RETURNS",
    to=_RDNA2,
    without="DOT2_INT BUFFER_FMAX_F64 LOAD_TO_LDS WAITCNT_GFX10 MEMTIME",
)
_RDNA4 = _features(
    "WMMA_SPREAD DOT4_FP8 FP8 FP8_OCP BUFFER_FADD_PK_F16 BUFFER_FADD_PK_BF16 GLOBAL_LOAD_TR SPLIT_COUNTERS "
    "SCOPE_FIELD SPLIT_BARRIER WAVE_WIDE_PERMUTE PERMLANE_VAR SCALAR_PREFETCH ORDERED_ADD WAVE_ID VARIABLE_SLEEP",
    to=_RDNA3,
    without="WMMA_REPEATED WAITCNT_GFX11 GLOBAL_WAVE_SYNC",
)
_CDNA5 = _features(
    "WMMA_WIDE_K CVT_SCALE_PK8 CVT_FP8_F16 CVT_E5M3 CVT_SR_PK_HALF BITOP3 PACKED_INTEGERS BF16_MATH TANH "
    "PERMLANE16_SWAP PERMLANE_GROUPS BUFFER_45_BIT_SIZE BUFFER_FADD_F64 BUFFER_FMAX_F64 ASYNC_LDS DS_LOAD_TR "
    "TENSOR_DMA PREFETCH MONITORS NAMED_BARRIERS CLUSTERS WORKGROUP_PRIORITY",
    to=_RDNA4,
    without="WMMA_SPREAD DOT2_F16 DOT2_BF16 DOT2_16BIT_RESULT DOT4_FP8 BUFFER_BOUNDS_SELECT ORDERED_ADD "
    "EXPORTS WAITCNT",
)

_CDNA_LDS = Lds(
    64 * _KIB,
    banks=32,
    granule=512,
    pool=64 * _KIB,
    wide_read_groups=(0x00F0000F, 0x000F00F0, 0xF0000F00, 0x0F00F000),
)
_CDNA4_LDS = Lds(
    160 * _KIB, banks=64, granule=1280, pool=160 * _KIB, wide_read_groups=(0x0FF0F00F, 0xF00F0FF0)
)
_CDNA5_LDS = Lds(320 * _KIB, banks=64, granule=2048, pool=320 * _KIB)
_RDNA_LDS = Lds(64 * _KIB, banks=32, granule=1024, pool=128 * _KIB)

_GCN_FILE = Registers(256, granule=4, addressable=256, waves=10)
_CDNA1_FILE = _GCN_FILE._replace(accumulators="separate")
_CDNA_FILE = Registers(512, granule=8, addressable=512, waves=8, accumulators="shared")
_CDNA5_FILE = Registers(1024, granule=16, addressable=1024, waves=16)
_SMALL_FILE = Registers(1024, granule=16, addressable=256, waves=16)
_LARGE_FILE = Registers(1536, granule=24, addressable=256, waves=16)

CHIPS: dict[str, Chip] = {
    chip.name: chip
    for chip in (
        Chip("gfx906", "GCN5", 0x2F, (64,), _CDNA_LDS, _GCN_FILE, _GCN5, "MI50, MI60, Radeon VII"),
        Chip("gfx908", "CDNA1", 0x30, (64,), _CDNA_LDS, _CDNA1_FILE, _CDNA1, "MI100"),
        Chip("gfx90a", "CDNA2", 0x3F, (64,), _CDNA_LDS, _CDNA_FILE, _CDNA2, "MI210, MI250"),
        Chip("gfx942", "CDNA3", 0x4C, (64,), _CDNA_LDS, _CDNA_FILE, _CDNA3, "MI300, MI325"),
        Chip("gfx950", "CDNA4", 0x4F, (64,), _CDNA4_LDS, _CDNA_FILE, _CDNA4, "MI350, MI355"),
        Chip("gfx1030", "RDNA2", 0x36, (32, 64), _RDNA_LDS, _SMALL_FILE, _RDNA2, "RX 6800, 6900"),
        Chip("gfx1031", "RDNA2", 0x37, (32, 64), _RDNA_LDS, _SMALL_FILE, _RDNA2, "RX 6700"),
        Chip("gfx1032", "RDNA2", 0x38, (32, 64), _RDNA_LDS, _SMALL_FILE, _RDNA2, "RX 6600"),
        Chip("gfx1033", "RDNA2", 0x39, (32, 64), _RDNA_LDS, _SMALL_FILE, _RDNA2, "Steam Deck"),
        Chip("gfx1034", "RDNA2", 0x3E, (32, 64), _RDNA_LDS, _SMALL_FILE, _RDNA2, "RX 6400, 6500"),
        Chip("gfx1035", "RDNA2", 0x3D, (32, 64), _RDNA_LDS, _SMALL_FILE, _RDNA2, "Radeon 680M"),
        Chip("gfx1036", "RDNA2", 0x45, (32, 64), _RDNA_LDS, _SMALL_FILE, _RDNA2, "Ryzen 7000 graphics"),
        Chip("gfx1100", "RDNA3", 0x41, (32, 64), _RDNA_LDS, _LARGE_FILE, _RDNA3, "RX 7900"),
        Chip("gfx1101", "RDNA3", 0x46, (32, 64), _RDNA_LDS, _LARGE_FILE, _RDNA3, "RX 7700, 7800"),
        Chip("gfx1102", "RDNA3", 0x47, (32, 64), _RDNA_LDS, _SMALL_FILE, _RDNA3, "RX 7600"),
        Chip("gfx1103", "RDNA3", 0x44, (32, 64), _RDNA_LDS, _SMALL_FILE, _RDNA3, "Radeon 780M"),
        Chip("gfx1150", "RDNA3.5", 0x43, (32, 64), _RDNA_LDS, _SMALL_FILE, _RDNA3, "Radeon 890M"),
        Chip("gfx1151", "RDNA3.5", 0x4A, (32, 64), _RDNA_LDS, _LARGE_FILE, _RDNA3, "Radeon 8060S"),
        Chip("gfx1152", "RDNA3.5", 0x55, (32, 64), _RDNA_LDS, _SMALL_FILE, _RDNA3, "Radeon 860M"),
        Chip("gfx1153", "RDNA3.5", 0x58, (32, 64), _RDNA_LDS, _SMALL_FILE, _RDNA3),
        Chip("gfx1200", "RDNA4", 0x48, (32, 64), _RDNA_LDS, _LARGE_FILE, _RDNA4, "RX 9060"),
        Chip("gfx1201", "RDNA4", 0x4E, (32, 64), _RDNA_LDS, _LARGE_FILE, _RDNA4, "RX 9070"),
        Chip("gfx1250", "CDNA5", 0x49, (32,), _CDNA5_LDS, _CDNA5_FILE, _CDNA5),
        Chip("gfx1251", "CDNA5", 0x5A, (32,), _CDNA5_LDS, _CDNA5_FILE, _CDNA5),
    )
}

# Chips that only the named passes know of. Each stands for the versions from its own to the next chip's.
_OLDER_CHIPS = (
    Chip("gfx000", "GCN", 0, (64,), _CDNA_LDS, _GCN_FILE, _GCN3),
    Chip("gfx900", "GCN5", 0x2C, (64,), _CDNA_LDS, _GCN_FILE, _GCN5),
    CHIPS["gfx1030"]._replace(name="gfx1000", family="RDNA1"),
)


def chips_with(needs: Feature) -> list[Chip]:
    return [chip for chip in CHIPS.values() if needs in chip.has]


def spell_chips(chips: Iterable[Chip]) -> str:
    """Chip names for a message or a table, with `gfx110x` for a whole series."""
    given = {chip.name for chip in chips}
    words: dict[str, None] = {}
    for name in CHIPS:
        series = [other for other in CHIPS if other[:-1] == name[:-1] and len(other) == len("gfx1100")]
        if name in given:
            words[f"{name[:-1]}x" if len(series) > 1 and given.issuperset(series) else name] = None
    return ", ".join(words)


def parse_chipset(name: str) -> Chip | None:
    """The chip that a pass's `chipset=` option means, or None when `name` is not `gfx` and a version.

    As in MLIR, any version is taken: one without a row has the features of the nearest row below it.
    """
    if name in CHIPS:
        return CHIPS[name]
    if not re.fullmatch(r"gfx[0-9]{1,4}[0-9a-fA-F]{2}", name):
        return None
    version = _OLDER_CHIPS[0]._replace(name=name).version
    earlier = [chip for chip in (*_OLDER_CHIPS, *CHIPS.values()) if chip.version <= version]
    return max(earlier, key=lambda chip: chip.version)._replace(name=name, products="")
