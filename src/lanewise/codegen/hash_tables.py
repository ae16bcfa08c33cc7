"""The two hash tables through which a loader finds a dynamic symbol, sized as lld sizes them."""

from __future__ import annotations

import struct

_BLOOM_BITS_PER_NAME = 12
_BLOOM_SHIFT = 26


def gnu_bucket(name: bytes, name_count: int) -> int:
    """The dynamic symbols must be sorted by this."""
    return _gnu_hash(name) % _gnu_bucket_count(name_count)


def gnu_table(names: list[bytes]) -> bytes:
    """`names` are those of the dynamic symbols after the null one."""
    bloom = [0] * (1 << (len(names) * _BLOOM_BITS_PER_NAME // 64).bit_length())
    buckets = [0] * _gnu_bucket_count(len(names))
    hashes = [_gnu_hash(name) for name in names]
    chains = []
    for number, hash in enumerate(hashes, start=1):
        bloom[hash // 64 % len(bloom)] |= 1 << hash % 64 | 1 << (hash >> _BLOOM_SHIFT) % 64
        bucket = hash % len(buckets)
        buckets[bucket] = buckets[bucket] or number
        ends_chain = number == len(hashes) or hashes[number] % len(buckets) != bucket
        chains.append(hash & ~1 | ends_chain)
    layout = f"<4I{len(bloom)}Q{len(buckets) + len(chains)}I"
    return struct.pack(layout, len(buckets), 1, len(bloom), _BLOOM_SHIFT, *bloom, *buckets, *chains)


def sysv_table(names: list[bytes]) -> bytes:
    count = len(names) + 1
    buckets, chains = [0] * count, [0] * count
    for number, name in enumerate(names, start=1):
        bucket = _sysv_hash(name) % count
        chains[number], buckets[bucket] = buckets[bucket], number
    return struct.pack(f"<{2 + 2 * count}I", count, count, *buckets, *chains)


def _gnu_bucket_count(name_count: int) -> int:
    return max(name_count // 4, 1)


def _gnu_hash(name: bytes) -> int:
    hash = 5381
    for byte in name:
        hash = (hash * 33 + byte) & 0xFFFFFFFF
    return hash


def _sysv_hash(name: bytes) -> int:
    hash = 0
    for byte in name:
        hash = (hash << 4) + byte
        hash = (hash ^ hash >> 24 & 0xF0) & 0x0FFFFFFF
    return hash
