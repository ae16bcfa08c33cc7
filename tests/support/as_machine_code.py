"""A pytest plugin under which each test's first launches from source run again as machine code.

The test's assertions then judge what the machine code left in the arrays. The launch is also made on the
next family of chips in turn, and there source and machine code must agree.
"""

import contextlib
import io
import os
import re
from collections import Counter
from itertools import cycle

import numpy as np

import lanewise as lw
from lanewise.hardware.chips import CHIPS
from lanewise.program import is_machine_code

# These rely on what only the source defines: values where LLVM leaves them undefined, and a promise.
SOURCE_ONLY = ("undefined", "switches_lanes_off")
_MOST_BYTES, _MOST_LAUNCHES = 1 << 24, 2  # for each launch, and of each test function
_launches = Counter()
_simulate = lw.simulate
_targets = cycle(
    [(chip.name, wave) for chip in {c.family: c for c in CHIPS.values()}.values() for wave in chip.waves]
)


def _arrays(value):
    if isinstance(value, np.ndarray) and value.flags.writeable:
        yield value
    elif isinstance(value, (tuple, list, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _arrays(each)


def _twice(source, *args, **options):
    arrays = list(_arrays([args, options.get("pointees"), options.get("symbols")]))
    test = re.split(r"[\[ ]", os.environ["PYTEST_CURRENT_TEST"])[0]
    _launches[test] += 1
    is_exempt = _launches[test] > _MOST_LAUNCHES or any(word in test for word in SOURCE_ONLY)
    if is_exempt or is_machine_code(source) or sum(array.nbytes for array in arrays) > _MOST_BYTES:
        return _simulate(source, *args, **options)
    before = [array.copy() for array in arrays]

    def afresh(kernel, options):
        for array, saved in zip(arrays, before):
            array[...] = saved
        with contextlib.redirect_stdout(io.StringIO()):
            _simulate(kernel, *args, **options)
        return [array.copy() for array in arrays]

    def compiled(options):
        return lw.compile(source, **{name: options[name] for name in options.keys() & _COMPILE_OPTIONS})

    _simulate(source, *args, **options)
    elsewhere = options | dict(zip(("chip", "wave"), next(_targets)))
    try:
        want, binary = afresh(source, elsewhere), compiled(elsewhere)
    except lw.Error:
        pass  # The kernel is not for that chip.
    else:
        for got, each in zip(afresh(binary, elsewhere), want):
            np.testing.assert_allclose(got, each, rtol=1e-6 * (got.dtype.kind == "f"), err_msg=str(elsewhere))
    try:
        kernel = compiled(options)
    except lw.CompileError:
        kernel = source
    afresh(kernel, options)


_COMPILE_OPTIONS = {"chip", "wave", "saturate_fp8", "bare_pointers"}
lw.simulate = _twice
