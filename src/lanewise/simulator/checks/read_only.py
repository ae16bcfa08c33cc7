"""A store or an atomic goes to an array that cannot be written."""

from __future__ import annotations

from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Evidence


class ReadOnly(Check):
    """The way to memory tests this, and passes the region's number."""

    kind = "read-only"
    is_optional = False

    @classmethod
    def describe(cls, evidence: Evidence) -> Account:
        area = evidence.scene.areas[evidence.details[0]]
        help = "pass a writable array, such as a copy" if area.item_bytes else None
        return Account(f"{evidence.site.label} to {area.name}, which is read-only", help)
