"""List the chips that kernels can be compiled and simulated for."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace

from lanewise.hardware.chips import CHIPS
from lanewise.report.chips import chip_facts, chip_table
from lanewise.report.tables import as_text


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print all facts and features as JSON")


def run(args: Namespace) -> None:
    print(json.dumps(list(map(chip_facts, CHIPS.values())), indent=2) if args.json else as_text(chip_table()))
