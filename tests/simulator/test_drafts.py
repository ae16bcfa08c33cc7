"""Host code starts unoptimised, and is replaced once it has run for long."""

import math
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
from lanewise import kernels, worker
from lanewise.simulator.host import compilation, native
from lanewise.simulator.host.recent import Recent
from lanewise.simulator.launch import api

STEPS = 300_000


@lw.kernel(block=64)
def churn(values: lw.Array[lw.u32], steps: lw.i32):
    value = values[lw.lane_id()]
    for _ in range(steps):
        value = value * 5 + 1
    values[lw.lane_id()] = value


def churns_rightly(steps, **options):
    values = np.arange(64, dtype=np.uint32)
    lw.simulate(churn, values, steps, chip="gfx942", grid=1, **options)
    power = pow(5, steps, 2**34)
    return values.tolist() == [(power * lane + (power - 1) // 4) % 2**32 for lane in range(64)]


def forget(monkeypatch):
    monkeypatch.setattr(api, "_loaded", Recent(8))
    monkeypatch.setattr(compilation, "_shared", Recent(4096))


@pytest.fixture
def requests(monkeypatch, tmp_path):
    """With empty caches, whether each request to a worker was for optimised code."""
    seen, call = [], worker.call

    def noting(function, texts, optimised, *rest, **options):
        seen.append(optimised)
        return call(function, texts, optimised, *rest, **options)

    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(worker, "call", noting)
    monkeypatch.setattr(native, "_FIRST_SECONDS", math.inf)
    forget(monkeypatch)
    return seen


def test_a_draft_from_the_disk_is_replaced_in_mid_loop_and_for_good(requests, monkeypatch):
    monkeypatch.setattr(native, "_DRAFT_SECONDS", 1e-9)
    assert churns_rightly(STEPS)
    assert set(requests) == {False}
    forget(monkeypatch)
    requests.clear()
    assert churns_rightly(STEPS)
    assert set(requests) == {True}
    forget(monkeypatch)
    requests.clear()
    assert churns_rightly(STEPS)
    assert not requests


def test_optimising_does_not_count_against_the_timeout(requests, monkeypatch):
    clock, optimise, late = time.monotonic, native.Library.optimise, []
    monkeypatch.setattr(native, "_FIRST_SECONDS", 1e-9)
    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(late))
    monkeypatch.setattr(native.Library, "optimise", lambda self: (optimise(self), late.append(100)))
    assert churns_rightly(STEPS, timeout=50, fast=True)
    assert late == [100]


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["gfx942", "gfx1201"])
def test_drafts_give_the_bits_of_optimised_code(chip, requests, monkeypatch):
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 100, 64)).astype(np.float16)
    drafted = kernels.flash_attention(q, k, v, chip=chip)
    monkeypatch.setattr(native, "_DRAFT_SECONDS", 0)
    assert_array_equal(kernels.flash_attention(q, k, v, chip=chip), drafted)
    assert True in requests
    weights = np.exp(q[0].astype(float) @ k[0].T / 8)
    assert_allclose(drafted[0], weights / weights.sum(1, keepdims=True) @ v[0], atol=2e-3)
