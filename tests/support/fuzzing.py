"""Mutation fuzzing of the readers, the printer, the passes, the path to HSACO and the simulator.

Every case must end in a result, or in an lw.Error at a line. The tests run a few hundred seeded cases.
For a long run, save the MLIR that some tests read, and mutate that:

    PYTHONPATH=tests pytest -p support.saving_inputs --save-inputs build/inputs tests/lowering tests/amdgpu
    PYTHONPATH=tests nice python -m support.fuzzing --cases 100000 build/inputs/* tests/llvm/*.ll
"""

import argparse
import collections
import contextlib
import functools
import io
import math
import random
import re
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import ml_dtypes  # noqa: F401 (It gives NumPy the names of the small floats.)
import numpy as np

import lanewise as lw
from lanewise.abi.lowered import kernel_functions, read_signature
from lanewise.abi.parameters import Kind
from lanewise.abi.values import dtypes_for
from lanewise.ir.printer import print_op
from lanewise.ir.verifier import verify
from lanewise.llvmir.writer import write_llvm
from lanewise.passes.registry import PASSES, make_pass, pass_function
from lanewise.program import load
from lanewise.target import make_target
from support.generators.mutations import MlirMutator, Mutator

CHIPS = ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250"]
LEFT_OUT = ("gpu-module-to-binary", "strip-debuginfo")  # One is `compile` again; errors need their lines.
SECONDS_PER_CASE = 240  # LLVM is slow on long vectors of odd integers.
MOST_ELEMENTS = 1 << 20  # of an array that is made for the simulator
# What the backstops say. They keep a fault of ours from being a traceback, but it is a fault all the same.
BACKSTOPS = re.compile("internal error|nests too deeply for")
LLVM_FAILED = "LLVM could not compile"
NO_ATTRIBUTES = re.compile(r"_(attrs|tags) = \[[{}, ]*\]")  # which the custom form leaves out, as MLIR's does


def outcome(path, chip, *, passes=(), simulate=False):
    """How far the file gets: "refused" by the reader, "read", "compiled" or "simulated". Faults escape."""
    program, reached = load(path, make_target(chip)), "refused"
    with _refusal_allowed():
        module = program.module()
        reached = "read"
    if reached == "refused":
        return reached
    check_reads_back(module)
    _run_passes(module, passes, chip)
    with _refusal_allowed():
        try:
            assert lw.compile(path, chip=chip, cache=False).hsaco
        except lw.Error as error:
            if LLVM_FAILED in str(error):
                reached = f"LLVM failed on {'a kernel' if LLVM_FAILED in error.message else 'an op'}"
            raise
        reached = "compiled"
        if simulate and _simulate(program, chip):
            reached = "simulated"
    return reached


@contextlib.contextmanager
def _refusal_allowed():
    try:
        yield
    except lw.Error as error:
        assert error.location and error.location.file != "<unknown>", f"no location: {error}"
        if BACKSTOPS.match(error.message):
            raise error.__cause__ or error from None
        assert str(error)


def check_reads_back(module):
    custom, generic = str(module), print_op(module, generic=True)
    again = print_op(lw.parse(custom), generic=True)
    assert again == generic or NO_ATTRIBUTES.search(generic), "the custom form reads back otherwise"
    assert str(lw.parse(generic)) == custom, "the generic form reads back otherwise"


def _run_passes(module, names, chip):
    for name in names:
        options = f"chipset={chip}" * ("chipset" in (pass_function(name).__kwdefaults__ or ()))
        done = False
        with _refusal_allowed():
            for op in _anchors(module, name):
                make_pass(name, options).run(op)
            done = True
        if not done:
            return
        try:
            verify(module)
        except lw.Error as error:
            raise AssertionError(f"{name} left invalid IR: {error.message}") from error
    with _refusal_allowed():
        write_llvm(module)


def _anchors(module, name):
    inner = [op for op in module.walk() if op.name == "gpu.module"]
    return inner if name == "convert-gpu-to-rocdl" else [module]


def passes_for(seed):
    return random.Random(seed).sample([name for name in PASSES if name not in LEFT_OUT], 4)


def _simulate(program, chip):
    """Whether the first kernel ran, to its end or to a fault."""
    kernels = kernel_functions(program.lowered(make_target(chip), for_simulator=True))
    signature = read_signature(next(iter(kernels.values())))
    arguments = [_argument(parameter) for parameter in signature.parameters]
    launch = {"kernel": signature.name, "grid": signature.grid or 1, "block": signature.block or 64}
    with contextlib.suppress(lw.KernelFault), contextlib.redirect_stdout(io.StringIO()):
        lw.simulate(program, *arguments, chip=chip, threads=1, timeout=0.5, cache=False, **launch)
    return True


def _argument(parameter):
    """Ones, or None where no array would do, which the simulator must refuse."""
    if parameter.kind == Kind.VALUE:
        return [1] * parameter.lanes[0] if parameter.lanes else 1
    if parameter.kind == Kind.POINTER:
        return np.ones(1 << 14, np.int32)
    shape = [64 if size is None else size for size in parameter.shape] + list(parameter.lanes)
    with contextlib.suppress(TypeError, ValueError):
        dtype = np.dtype(dtypes_for(parameter.element, parameter.bits)[0])
        return np.ones(shape, dtype) if math.prod(shape) <= MOST_ELEMENTS else None


def chip_named_in(text, otherwise="gfx942"):
    named = re.search(r"gfx\w+", text)
    return named[0] if named and named[0] in CHIPS else otherwise


@functools.cache
def mutator_for(file):
    return (MlirMutator if file.suffix == ".mlir" else Mutator)(file.read_text(encoding="utf-8"))


def run_case(file, seed, case, simulate_one_in=10):
    """Write a mutant of `file` to `case`, and see how far it gets."""
    rng, mutator = random.Random(f"case {seed}"), mutator_for(file)
    chip = rng.choice(CHIPS)
    chip = chip_named_in(mutator.text, chip) if rng.random() < 0.8 else chip
    case.write_text(mutator.mutant(seed), encoding="utf-8")
    try:
        return outcome(case, chip, passes=passes_for(seed), simulate=not rng.randrange(simulate_one_in))
    except Exception as error:
        error.add_note(f"{case}, on {chip}, with the passes {' '.join(passes_for(seed))}")
        raise


def _give_up(*_):
    raise TimeoutError(f"no answer in {SECONDS_PER_CASE} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, help="inputs to mutate; each may name its chip")
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--simulate-one-in", type=int, default=10, help="of the cases that compile")
    args = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="lanewise-fuzz-"))
    counts, faults = collections.Counter(), set()
    signal.signal(signal.SIGALRM, _give_up)
    for seed in range(args.first_seed, args.first_seed + args.cases):
        file = random.Random(seed).choice(args.files)
        case = folder / f"{seed}-{file.name}"
        signal.alarm(SECONDS_PER_CASE)
        try:
            counts[run_case(file, seed, case, args.simulate_one_in)] += 1
            case.unlink()
        except Exception as error:
            counts["FAILED"] += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            message = f"{getattr(error, 'message', repr(error)):.240}"
            if (fault := (frame.filename, frame.lineno, re.sub(r"\d+", "", message)[:70])) not in faults:
                faults.add(fault)
                print(
                    *getattr(error, "__notes__", [case]), f"\n  {fault[0]}:{fault[1]}: {message}", flush=True
                )
        signal.alarm(0)
        if not counts.total() % 5000:
            print(dict(counts), flush=True)
    print(dict(counts))
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
