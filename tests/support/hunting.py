"""Looks for miscompiles: runs random programs from source and as machine code, and reduces each difference.

    PYTHONPATH=tests python -m support.hunting --first 0 --count 100000 --reduce-to build

Several programs share a kernel, each with inputs and outputs of its own, as a launch costs more than a program.
With `--per-kernel 1` each is alone.
"""

import argparse
import copy
import re
import time
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

import lanewise as lw
from lanewise.cache import digest
from lanewise.codegen.guards.table import GUARDS
from lanewise.llvmir.reader import read_llvm
from lanewise.program import ModuleProgram
from support.generators.programs import (
    FLOATS,
    INPUTS,
    OUTPUTS,
    SLOT,
    Program,
    edge_inputs,
    kernel_of,
    without_dead_lines,
)

# One chip of each family, and each wave size.
TARGETS = [("gfx942", 64), ("gfx1100", 32), ("gfx950", 64), ("gfx1201", 32), ("gfx90a", 64), ("gfx1030", 32)]
TARGETS += [("gfx1250", 32), ("gfx908", 64), ("gfx1151", 64), ("gfx1200", 64), ("gfx906", 64)]
PER_KERNEL, PER_TARGET, BLOCK, GRID = 10, 40, 128, 8


@cache
def all_inputs():
    return edge_inputs(np.random.default_rng(0), 1 << 18)


def inputs_of(program):
    rng, slots = np.random.default_rng(program.seed), all_inputs()
    return [slots.take(rng.integers(len(slots), size=(rows, INPUTS)), 0) for rows in (GRID * BLOCK, GRID)]


def outputs(code, programs, inputs, **target):
    out = np.zeros((GRID * BLOCK, len(programs), OUTPUTS, SLOT), np.uint8)
    launch = {"grid": GRID, "block": BLOCK, "fast": True, "threads": 1, "timeout": 20}
    lw.simulate(code, *inputs, out, **launch, **target)
    for position, program in enumerate(programs):
        for slot, type in enumerate(program.outputs):
            if type.is_float:
                numbers = out[:, position, slot].view(FLOATS[type.element])
                with np.errstate(invalid="ignore"):
                    numbers[np.isnan(numbers)] = np.nan
    return out


def difference(programs):
    """Words for how the machine code of these programs departs from their source, or None."""
    chip, wave = programs[0].chip.name, programs[0].wave
    inputs = [np.stack(each, axis=1) for each in zip(*map(inputs_of, programs))]
    text = kernel_of(programs, BLOCK)
    module = ModuleProgram(read_llvm(text, "hunt.ll"), digest(text), verified=True)
    try:
        wanted = outputs(module, programs, inputs, chip=chip, wave=wave)
        found = outputs(lw.compile(module, chip=chip, wave=wave, cache=False), programs, inputs)
    except lw.Error as error:
        return f"{type(error).__name__}: {error.message} {getattr(error, 'note', '') or ''}"
    if np.array_equal(found, wanted):
        return None
    wrong = np.argwhere((found != wanted).any(axis=-1))
    thread, position, slot = at = tuple(wrong[0])
    words = [bytes(data[::-1]).hex("_", 4) for data in (found[at], wanted[at], *inputs[0][thread, position])]
    shared = [bytes(data[::-1]).hex("_", 4) for data in inputs[1][thread // BLOCK, position]]
    return f"{len(wrong)} differ; thread {thread}, output {slot}: {words[0]} for {words[1]}\n" + "\n".join(
        f"  {n * SLOT:2}: own {own}  shared {other}" for n, (own, other) in enumerate(zip(words[2:], shared))
    )


def simpler_forms(program, name):
    """The program without the store, or with the value replaced by an operand or an input."""
    at = next((n for n, line in enumerate(program.lines) if line.split(" = ")[0] == name), None)
    if at is None:
        return
    line, type = program.lines[at], program.types.get(name)
    forms = [] if type else [[]] if line.startswith("store") else []
    if type and not re.search(" = (load|phi) ", line):
        operands = [each for each in re.findall(r"%[\w.]+", line)[1:] if program.types.get(each) == type]
        forms += [
            [f"{name} = bitcast {type} {each} to {type}"] for each in operands if " = bitcast" not in line
        ]
        if type.bits >= 8 and type.bits.bit_count() == 1 and type.bits * type.length <= 8 * SLOT:
            place = f"getelementptr i8, ptr addrspace(1) %{program.prefix}.in, i32 {at % INPUTS * SLOT}"
            forms.append(
                [f"{name}.at = {place}", f"{name} = load {type}, ptr addrspace(1) {name}.at, align {SLOT}"]
            )
    for form in forms:
        simpler = copy.copy(program)
        simpler.lines = without_dead_lines([*program.lines[:at], *form, *program.lines[at + 1 :]])
        yield simpler


def reduced(programs):
    """Whatever keeps a result defined stays: a divisor, a shift's amount, an index, a NaN's one form."""

    def kind(programs):
        return (found := difference(programs)) and found.split()[0].strip("0123456789") + "."

    wanted = kind(programs)
    programs = next(([program] for program in programs if kind([program]) == wanted), programs)
    for program in list(programs):
        others = [each for each in programs if each is not program]
        programs = others if others and kind(others) == wanted else programs
    for at in range(len(programs)):
        for name in [line.split(" = ")[0] for line in reversed(programs[at].lines)]:
            forms = () if name in programs[at].needed else simpler_forms(programs[at], name)
            trials = ([*programs[:at], form, *programs[at + 1 :]] for form in forms)
            programs = next((trial for trial in trials if kind(trial) == wanted), programs)
    return programs


@lru_cache(1)
def programs_of(turn):
    """Some guards switch a pass off for a whole kernel, so the programs that set them off are put together."""
    chip, wave = TARGETS[turn % len(TARGETS)]
    programs = [Program(turn * PER_TARGET + position, chip, wave) for position in range(PER_TARGET)]
    patterns = [guard.harmful_to for guard in GUARDS if guard.harmful_to and re.fullmatch(guard.chips, chip)]
    return sorted(programs, key=lambda each: [bool(re.search(p, "\n".join(each.lines))) for p in patterns])


def batch(number, size=PER_KERNEL):
    turn, first = divmod(number * size, PER_TARGET)
    return programs_of(turn)[first : first + size]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--per-kernel", type=int, choices=(1, 2, 5, PER_KERNEL), default=PER_KERNEL)
    parser.add_argument("--reduce-to", type=Path, metavar="FOLDER")
    args, failures, started = parser.parse_args(), 0, time.monotonic()
    for number in range(args.first // args.per_kernel, (args.first + args.count) // args.per_kernel):
        if together := difference(programs := batch(number, args.per_kernel)):
            failures += 1
            print(f"== kernel {number} on {programs[0].chip}: {together.splitlines()[0]}", flush=True)
            if args.reduce_to:
                programs = reduced(programs)
                words = "".join(f"; {line}\n" for line in difference(programs).splitlines())
                name = f"{number}-{programs[0].chip}-wave{programs[0].wave}.ll"
                (args.reduce_to / name).write_text(words + kernel_of(programs, BLOCK))
        if (done := (number + 1) * args.per_kernel - args.first) % 1000 == 0 or done == args.count:
            seconds = time.monotonic() - started
            print(f"{done} programs in {seconds:.0f} s; {failures} kernels differ", flush=True)


if __name__ == "__main__":
    main()
