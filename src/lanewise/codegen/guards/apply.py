"""Applies the guards to a module's text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from lanewise.codegen.guards.listing import Listing
from lanewise.codegen.guards.patterns import Rewrite
from lanewise.codegen.guards.table import GUARDS, Guard
from lanewise.codegen.job import Job
from lanewise.target import chipset_option

# It starts with a literal, and goes on by whole lines, as both are far quicker to search for.
_FUNCTION = re.compile(r"define (?<![^\n]define )(?:.*\n)+?}$", re.MULTILINE)


class Guarded(NamedTuple):
    text: str
    features: tuple[str, ...]  # to switch off
    options: dict[str, bool]  # LLVM keeps each until it is set again


def guards_for(job: Job) -> list[Guard]:
    return [
        guard
        for guard in GUARDS
        if re.fullmatch(guard.chips, job.chip)
        and guard.name not in job.unguarded
        and (guard.only_with in job.features or guard.only_with in job.llvm_ir)
    ]


def before_optimising(text: str, chip: str, guards: Sequence[Guard]) -> Guarded:
    return _guarded(text, chip, [guard for guard in guards if guard.is_early])


def after_optimising(text: str, chip: str, guards: Sequence[Guard]) -> Guarded:
    return _guarded(text, chip, [guard for guard in guards if not guard.is_early])


def _guarded(text: str, chip: str, guards: Sequence[Guard]) -> Guarded:
    features, rewrites = [], []
    options = {guard.option: True for guard in GUARDS if guard.option}
    for guard in guards:
        if guard.option and re.search(guard.harmful_to, text):
            options[guard.option] = False
        if guard.feature and not (guard.needed_by and re.search(guard.needed_by, text)):
            features.append(f"-{guard.feature}")
            if guard.needed_by:
                continue
        if guard.rewrite:
            rewrites.append(guard.rewrite)
    # A function's own features replace those of the machine.
    text = re.sub(r'"target-features"="[^"]+', lambda own: ",".join([own[0], *features]), text)
    return Guarded(_rewritten(text, chip, rewrites), tuple(features), options)


def _rewritten(text: str, chip: str, rewrites: Sequence[Rewrite]) -> str:
    def rewrite_function(function: re.Match[str]) -> str:
        listing = Listing(function[0], text, chipset_option(chip))
        for rewrite in rewrites:
            rewrite(listing)
        return listing.edited()

    return _FUNCTION.sub(rewrite_function, text)
