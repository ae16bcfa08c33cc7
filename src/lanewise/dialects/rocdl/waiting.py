"""Barriers, counters and hints to the scheduler."""

from lanewise.dialects.rocdl.signature import Signature, Table
from lanewise.hardware.chips import Feature

_SPLIT = Feature.SPLIT_BARRIER
_BY_ID = "`id` `=` $id attr-dict"
_BY_POINTER = "$ptr attr-dict `:` type($ptr)"
_WITH_COUNT = "$ptr `member_cnt` `=` $memberCnt attr-dict `:` type($ptr)"
_RETURNS = " `->` type($res)"

_BARRIERS: Table = {
    "barrier": Signature("A workgroup barrier between a release fence and an acquire fence.", ""),
    "s.barrier": Signature("Waits for all waves of the workgroup. It orders no memory access.", ""),
    "wave.barrier": Signature(
        "Keeps LLVM from moving code across this point. It emits nothing, and orders no memory access.",
        "",
        newer=True,
    ),
    "s.barrier.signal": Signature(
        "Arrives at barrier `id` and goes on; -1 is the workgroup's.", "#id:i32", "", _BY_ID, _SPLIT
    ),
    "s.barrier.signal.isfirst": Signature(
        "Arrives at barrier `id`, and tells whether this wave came first.",
        "#id:i32",
        "i1",
        _BY_ID + _RETURNS,
        _SPLIT,
    ),
    "s.barrier.wait": Signature(
        "Waits until all have arrived at barrier `id`.", "#id:i16", "", _BY_ID, _SPLIT
    ),
    "s.barrier.leave": Signature("Leaves the named barrier that was joined.", "#id:i16", "", _BY_ID, _SPLIT),
    "s.get.barrier.state": Signature(
        "The state word of barrier `id`.", "#id:i32", "i32", _BY_ID + _RETURNS, _SPLIT
    ),
    "s.barrier.init": Signature(
        "Sets up a named barrier for `memberCnt` waves.", "ptr:p3 #memberCnt:i32", "", _WITH_COUNT, _SPLIT
    ),
    "s.barrier.signal.var": Signature(
        "Arrives at a named barrier of `memberCnt` waves.", "ptr:p3 #memberCnt:i32", "", _WITH_COUNT, _SPLIT
    ),
    "s.barrier.join": Signature(
        "Makes this wave a member of a named barrier.", "ptr:p3", "", _BY_POINTER, _SPLIT
    ),
    "s.get.named.barrier.state": Signature(
        "The state word of a named barrier.", "ptr:p3", "i32", _BY_POINTER + _RETURNS, _SPLIT
    ),
    "s.wakeup.barrier": Signature(
        "Wakes the sleeping members of a named barrier.", "ptr:p3", "", _BY_POINTER, Feature.NAMED_BARRIERS
    ),
    "ds.atomic.async.barrier.arrive.b64": Signature(
        "Arrives at a barrier object in LDS once this wave's earlier asynchronous loads have ended.",
        "barrierPtr:p3",
        "",
        "$barrierPtr attr-dict `:` type($barrierPtr)",
        Feature.ASYNC_LDS,
        "memory",
    ),
    "ds.atomic.barrier.arrive.rtn.b64": Signature(
        "Counts `val` arrivals at a barrier object in LDS, and gives its state from before.",
        "barrierPtr:p3 val:i64",
        "i64",
        "$* attr-dict `:` type($barrierPtr) `,` type($val)" + _RETURNS,
        Feature.ASYNC_LDS,
        "memory",
    ),
}

_COUNTERS = {
    "load": ("vector memory loads", Feature.SPLIT_COUNTERS),
    "store": ("vector memory stores", Feature.SPLIT_COUNTERS),
    "ds": ("LDS accesses", Feature.SPLIT_COUNTERS),
    "exp": ("exports", Feature.SPLIT_COUNTERS | Feature.EXPORTS),
    "async": ("asynchronous copies", Feature.ASYNC_LDS),
    "tensor": ("tensor copies", Feature.TENSOR_DMA),
}

OPS: Table = {
    **{name: row._replace(traits=f"convergent {row.traits}") for name, row in _BARRIERS.items()},
    **{
        f"s.wait.{counter}cnt": Signature(
            f"Waits until at most `count` of this wave's {what} are unfinished.",
            "#count:i16",
            "",
            "$count attr-dict",
            needs,
        )
        for counter, (what, needs) in _COUNTERS.items()
    },
    "asyncmark": Signature(
        "Ends a group of asynchronous copies. `stages` is a mask of the kinds to count, or 0 for all.",
        "#stages:i32=0",
        newer=True,
        in_llvm=False,
    ),
    "wait.asyncmark": Signature(
        "Waits for all groups of asynchronous copies but the last `count` that `asyncmark` has ended.",
        "#count:i16 #stages:i32=0",
        "",
        "$count attr-dict",
        newer=True,
        in_llvm=False,
    ),
    "s.waitcnt": Signature(
        "Waits for the counters that `bitfield` holds, in the chip's own packing.",
        "#bitfield:i32",
        "",
        "attr-dict $bitfield",
        Feature.WAITCNT,
    ),
    "s.nop": Signature("Idles for `count` + 1 cycles.", "#count:i16", "", "attr-dict $count"),
    "s.sleep": Signature("Sleeps for about 64 times `count` cycles.", "#count:i32", "", "attr-dict $count"),
    "s.setprio": Signature(
        "Sets this wave's priority, from 0 to 3.", "#priority:i16<4", "", "$priority attr-dict"
    ),
    "sched.barrier": Signature(
        "Lets the compiler move only the kinds of instruction in `mask` across this point.",
        "#mask:i32<2048",
        "",
        "$mask attr-dict",
    ),
    "sched.group.barrier": Signature(
        "Asks the compiler to place here `size` instructions of the kinds in `mask`, as part of `groupId`.",
        "#mask:i32<2048 #size:i32 #groupId:i32",
        "",
        "$mask `,` $size `,` $groupId attr-dict",
    ),
    "iglp.opt": Signature(
        "Picks one of LLVM's ready-made schedules for this region.",
        "#variant:i32<4",
        "",
        "$variant attr-dict",
    ),
}
