"""Each check has a faulty kernel and its mended twin, and leaves the correct patterns near it alone."""

import numpy as np
import pytest
from support.harness import as_tritons, fault_of, llvm, mlir, run

import lanewise as lw

OUT, TILE = "%out: memref<?xi32>", "%tile: memref<128xi32, LDS>"
OWN = "%own = arith.index_cast %t : index to i32\n"
WAVE = "%wave = arith.divui %t, %c64 : index\n%first = arith.cmpi eq, %wave, %c0 : index\n"
FILL = OWN + "memref.store %own, %tile[%t] : memref<128xi32, LDS>\n"
WAIT = "amdgpu.memory_counter_wait ds(0)\n"
THREADS = np.arange(128)


def read_partner(distance):
    return f"""%partner = arith.xori %t, %c{distance} : index
      %value = memref.load %tile[%partner] : memref<128xi32, LDS>
      memref.store %value, %out[%t] : memref<?xi32>\n"""


def output(body, lds=TILE, block=128, **options):
    out = np.full(block, -1, np.int32)
    run(mlir(OUT, body, lds), out, block=block, **options)
    return out


def fault(body, lds=TILE, block=128, **options):
    return fault_of(mlir(OUT, body, lds), np.zeros(block, np.int32), block=block, **options)


# Bounds


@pytest.mark.parametrize("fast", [False, True])
def test_an_index_is_checked_per_dimension(fast):
    kernel = mlir("%A: memref<4x8xi32>", OWN + "memref.store %own, %A[%g, %t] : memref<4x8xi32>")
    array = np.zeros((4, 8), np.int32)
    found = fault_of(
        kernel, array, block=9, fast=fast, match=r"\[0, 8\] is outside argument 0 \('A'\).* 4x8", at="store"
    )
    assert (found.workgroup, found.wave, found.lane) == ((0, 0, 0), 0, 8)
    run(kernel, array, grid=4, block=8, fast=fast)
    assert (array == np.arange(8)).all()


@pytest.mark.parametrize("fast", [False, True])
def test_every_byte_of_a_vector_is_checked(fast):
    body = "%v = arith.constant dense<1> : vector<4xi32>\nvector.store %v, %out[%t] : memref<?xi32>, vector<4xi32>"
    memory = np.zeros(80, np.int32)
    assert (
        fault_of(mlir(OUT, body), memory[:66], fast=fast, match="index 63 .*'out'.* 66 elements").lane == 63
    )
    assert not memory[66:].any()
    run(mlir(OUT, body), memory[:67], fast=fast)
    assert memory.sum() == 67


@pytest.mark.parametrize("offset", [-4, 64, 1 << 30, 1 << 45, -(1 << 62)])
def test_a_raw_pointer_cannot_leave_its_array(offset):
    kernel = llvm("ptr %a, ptr %b, i64 %n", "%p = getelementptr i8, ptr %a, i64 %n\nstore i32 1, ptr %p")
    a, b = np.zeros((2, 16), np.int32)
    fault_of(kernel, a, b, offset, match="out-of-bounds store")
    run(kernel, a, b, 60)
    assert a[15] == 1 and not b.any()


def test_null_and_host_addresses_fault():
    array = np.zeros(4, np.int32)
    kernel = llvm("i64 %address", "%p = inttoptr i64 %address to ptr\nstore i32 1, ptr %p")
    for address in (0, array.ctypes.data):
        fault_of(kernel, address, match="into no array")


def test_a_read_only_array_can_only_be_read():
    kernel = mlir(
        "%a: memref<?xi32>, " + OUT,
        "%v = memref.load %a[%t] : memref<?xi32>\nmemref.store %v, %out[%t] : memref<?xi32>",
    )
    frozen, out = np.arange(64, dtype=np.int32), np.zeros(64, np.int32)
    frozen.flags.writeable = False
    fault_of(kernel, out, frozen, match="'out'.*read-only", at="store")
    run(kernel, frozen, out)
    assert (out == np.arange(64)).all()


# LDS races


def test_reading_another_waves_store_needs_a_barrier():
    found = fault(FILL + read_partner(64), match="LDS race", at="memref.store %own")
    assert "memref.load" in found.related[0][0].source_line() and found.wave == 1
    assert (output(FILL + "gpu.barrier\n" + read_partner(64)) == THREADS ^ 64).all()


def test_overwriting_what_another_wave_reads_needs_a_barrier():
    body = (
        FILL
        + "gpu.barrier\n"
        + read_partner(64)
        + "{}\nmemref.store %value, %tile[%t] : memref<128xi32, LDS>"
    )
    fault(body.format(""), match="LDS race")
    assert (output(body.format("gpu.barrier")) == THREADS ^ 64).all()


def test_exchange_within_a_wave_needs_a_wave_barrier_where_the_compiler_may_reorder_it():
    found = fault(FILL + read_partner(33), match="race between lanes", at="memref.load")
    assert found.kind == "lane-exchange" and "lw.wave_barrier()" in found.help
    fence = 'llvm.fence syncscope("wavefront") acq_rel\n'
    assert (output(FILL + fence + read_partner(33)) == THREADS ^ 33).all()


def test_two_waves_may_store_the_same_bytes_but_not_different_ones():
    body = """%lane = arith.remui %t, %c64 : index
      %v = arith.index_cast {} : index to i32
      memref.store %v, %tile[%lane] : memref<128xi32, LDS>
      %value = memref.load %tile[%lane] : memref<128xi32, LDS>
      memref.store %value, %out[%t] : memref<?xi32>"""
    fault(body.format("%t"), match="LDS race.*store by wave 1 and the store by wave 0")
    assert (output(body.format("%lane")) == THREADS % 64).all()


def test_waves_may_write_neighbouring_bytes_of_one_word():
    body = (
        WAVE
        + """%lane = arith.remui %t, %c64 : index
      %v = arith.index_cast %t : index to i8
      memref.store %v, %bytes[%lane, %wave] : memref<64x2xi8, LDS>
      gpu.barrier
      %b = memref.load %bytes[%lane, %c1] : memref<64x2xi8, LDS>
      %value = arith.extui %b : i8 to i32
      memref.store %value, %out[%t] : memref<?xi32>"""
    )
    assert (output(body, "%bytes: memref<64x2xi8, LDS>") == THREADS | 64).all()


def test_atomics_race_only_with_plain_accesses():
    body = (
        FILL
        + """gpu.barrier
      %old = memref.atomic_rmw addi %own, %tile[%c0] : (i32, memref<128xi32, LDS>) -> i32
      {}
      %value = memref.load %tile[%c0] : memref<128xi32, LDS>
      memref.store %value, %out[%t] : memref<?xi32>"""
    )
    fault(body.format(""), match="LDS race")
    assert (output(body.format("gpu.barrier")) == THREADS.sum()).all()


@pytest.mark.parametrize("owner", [0, 127])
def test_a_counter_that_one_thread_clears_and_reads_needs_both_barriers(owner):
    body = f"""{OWN}%owner = arith.cmpi eq, %t, %c{owner} : index
      scf.if %owner {{
        memref.store %own, %tile[%c0] : memref<128xi32, LDS>
      }}
      BEFORE
      %old = memref.atomic_rmw addi %own, %tile[%c0] : (i32, memref<128xi32, LDS>) -> i32
      AFTER
      scf.if %owner {{
        %value = memref.load %tile[%c0] : memref<128xi32, LDS>
        memref.store %value, %out[%c0] : memref<?xi32>
      }}"""

    def having(before, after):
        return body.replace("BEFORE", before).replace("AFTER", after)

    fault(having("", "gpu.barrier"), match="LDS race.*store by wave")
    fault(having("gpu.barrier", ""), match="LDS race.*load by wave")
    assert output(having("gpu.barrier", "gpu.barrier"))[0] == owner + THREADS.sum()


def test_races_are_found_after_thousands_of_barriers_and_only_then():
    body = FILL + "scf.for %i = %c0 to %c5000 step %c1 {\ngpu.barrier\n" + read_partner(64)
    body += (
        "%last = arith.cmpi eq, %i, %cN : index\nscf.if %last {\n" + FILL.replace("%own", "%again") + "}\n}"
    )
    fault(body.replace("%cN", "%c4999"), match="LDS race")
    assert (output(body.replace("%cN", "%c5000")) == THREADS ^ 64).all()


# Barriers


def test_a_barrier_may_depend_on_the_wave_but_not_on_the_lane():
    body = (
        FILL
        + "%some = arith.cmpi ult, %t, %c{} : index\nscf.if %some {{\ngpu.barrier\n}} else {{\ngpu.barrier\n}}\n"
    )
    assert fault(body.format(70), match="lane-divergent.*lanes 0-5", at="gpu.barrier").wave == 1
    assert (output(body.format(64) + read_partner(64)) == THREADS ^ 64).all()


def test_waves_may_run_one_barrier_apart():
    delay = "scf.if %first {\n} else {\ngpu.barrier\n}\n"
    catch_up = "scf.if %first {\ngpu.barrier\n}\n"
    assert (
        output(WAVE + delay + FILL + "gpu.barrier\n" + catch_up + read_partner(64))[:64] == THREADS[64:]
    ).all()


def test_a_barrier_does_not_wait_for_waves_that_have_ended():
    body = FILL + WAVE + "scf.if %first {\ngpu.barrier\n" + read_partner(64) + "}"
    assert output(body).tolist() == [*range(64, 128), *[-1] * 64]


def test_a_split_barrier_is_signalled_before_it_is_awaited():
    body = FILL + WAIT + "{}\nrocdl.s.barrier.wait id = -1\n" + read_partner(64)
    fault(body.format(""), chip="gfx1201", match="deadlock")
    assert (output(body.format("rocdl.s.barrier.signal id = -1"), chip="gfx1201") == THREADS ^ 64).all()


def spin(before, after):
    """Wave 0 polls a flag, and then reads what wave 1 has written before setting it."""
    body = f"""store i32 0, ptr addrspace(3) @flag
      fence syncscope("workgroup") release
      call void @llvm.amdgcn.s.barrier()
      %first = icmp ult i32 %t, 64
      br i1 %first, label %poll, label %set
      poll: %seen = load atomic i32, ptr addrspace(3) @flag acquire, align 4
      %unset = icmp eq i32 %seen, 0
      br i1 %unset, label %poll, label %read
      read: %value = load i32, ptr addrspace(3) @data
      store i32 %value, ptr %out
      br label %done
      set: store i32 42, ptr addrspace(3) @data
      {before}
      store atomic i32 1, ptr addrspace(3) @flag release, align 4
      {after}
      br label %done
      done:"""
    variables = "@flag = addrspace(3) global i32 undef\n@data = addrspace(3) global i32 undef\n"
    return llvm("ptr %out", body, variables + "declare void @llvm.amdgcn.s.barrier()")


def test_polling_for_a_wave_that_waits_at_a_barrier_is_a_deadlock():
    barrier, out = "call void @llvm.amdgcn.s.barrier()", np.zeros(1, np.int32)
    found = fault_of(spin(barrier, ""), out, block=128, match="deadlock")
    assert found.wave == 0 and "s.barrier" in found.related[0][0].source_line()
    run(spin("", barrier), out, block=128)
    assert out[0] == 42


def test_a_workgroup_may_wait_for_an_earlier_one_but_not_for_ever():
    body = """br label %poll
      poll: %turn = load atomic i32, ptr %counter acquire, align 4
      %mine = icmp eq i32 %turn, %g
      br i1 %mine, label %go, label %poll
      go: store i32 %g, ptr %last
      %next = add i32 %g, 1
      store atomic i32 %next, ptr %counter release, align 4"""
    kernel = llvm("ptr %counter, ptr %last", body)
    counter, last = np.zeros((2, 1), np.int32)
    run(kernel, counter, last, grid=20000, block=1, threads=2)
    assert (counter[0], last[0]) == (20000, 19999)
    fault_of(kernel, counter, last, grid=4, block=1, threads=2, match="deadlock")


# Loads to LDS

GATHER = """amdgpu.gather_to_lds %in[%t], %tile[%start] : i32, memref<?xi32>, memref<128xi32, LDS>\n"""
START = WAVE + "%start = arith.muli %wave, %c64 : index\n"


def gathered(body):
    out = np.zeros(128, np.int32)
    run(mlir("%in: memref<?xi32>, " + OUT, START + body, TILE), THREADS.astype(np.int32), out, block=128)
    return out


@pytest.mark.parametrize("cover", ["amdgpu.memory_counter_wait load(0)\nrocdl.s.barrier", "gpu.barrier"])
def test_a_load_to_lds_is_read_only_once_it_is_covered(cover):
    with pytest.raises(lw.KernelFault, match="before any wait or fence") as caught:
        gathered(GATHER + "rocdl.s.barrier\n" + read_partner(64))
    assert "gather_to_lds" in caught.value.related[0][0].source_line()
    assert (gathered(f"{GATHER}{cover}\n{read_partner(64)}") == THREADS ^ 64).all()


def test_an_atomic_reads_a_load_to_lds_too():
    body = """%own = arith.index_cast %t : index to i32
      %old = memref.atomic_rmw addi %own, %tile[%t] : (i32, memref<128xi32, LDS>) -> i32
      memref.store %old, %out[%t] : memref<?xi32>"""
    with pytest.raises(lw.KernelFault, match="before any wait or fence"):
        gathered(GATHER + body)
    assert (gathered(GATHER + "amdgpu.memory_counter_wait load(0)\n" + body) == THREADS).all()


def test_a_wait_covers_all_but_the_newest_loads():
    body = (
        GATHER
        + "%other = memref.load %in[%t] : memref<?xi32>\namdgpu.memory_counter_wait load({})\n"
        + read_partner(1)
    )
    body += "memref.store %other, %in[%t] : memref<?xi32>"
    with pytest.raises(lw.KernelFault, match="before any wait or fence"):
        gathered(body.format(2))
    assert (gathered(body.format(1)) == THREADS ^ 1).all()


def test_another_waves_load_to_lds_needs_the_barrier_after_the_wait():
    with pytest.raises(lw.KernelFault, match="before any wait or fence"):
        gathered(GATHER + "rocdl.s.barrier\namdgpu.memory_counter_wait load(0)\n" + read_partner(64))


# Global memory


@pytest.mark.parametrize("block", [64, 40])
def test_workgroups_may_share_an_address_only_for_one_value(block):
    body = "%v = arith.index_cast {} : index to i32\nmemref.store %v, %out[%t] : memref<?xi32>"
    found = fault(
        body.format("%g"), block=block, grid=2, match=r"workgroup \(0, 0, 0\) stored a different.*'out'"
    )
    assert found.workgroup == (1, 0, 0)
    assert (output(body.format("%t"), block=block, grid=2) == THREADS[:block]).all()
    assert set(output(body.format("%g"), block=block, grid=2, fast=True)) <= {0, 1}


@pytest.mark.parametrize("block", [64, 40])
def test_a_workgroup_may_not_change_what_another_stored_too(block):
    body = f"""{OWN}memref.store %own, %out[%t] : memref<?xi32>
      %second = arith.cmpi eq, %g, %c1 : index
      scf.if %second {{
        %again = arith.index_cast VALUE : index to i32
        memref.store %again, %out[%t] : memref<?xi32>
      }}"""
    fault(body.replace("VALUE", "%g"), block=block, grid=2, threads=1, match="different", at="store %again")
    assert (output(body.replace("VALUE", "%t"), block=block, grid=2) == THREADS[:block]).all()


def test_atomics_from_many_threads_lose_nothing():
    body = OWN + "%old = memref.atomic_rmw addi %own, %out[%c0] : (i32, memref<?xi32>) -> i32"
    assert output(body, grid=3000, threads=4)[0] == 3000 * THREADS.sum() - 1


# Uninitialised LDS

HALF_FILLED = """%v = arith.index_cast %t : index to i8
  memref.store %v, %bytes[%t, %c0] : memref<128x4xi8, LDS>
  %four = vector.load %bytes[%t, %c0] : memref<128x4xi8, LDS>, vector<4xi8>
  %words = vector.bitcast %four : vector<4xi8> to vector<1xi32>
  %word = vector.extract %words[0] : i32 from vector<1xi32>
  %mask = arith.constant {} : i32
  %value = arith.andi %word, %mask : i32
"""
BYTES = "%bytes: memref<128x4xi8, LDS>"
USES = {
    "is stored": "memref.store %value, %out[%t] : memref<?xi32>",
    "decides a branch": OWN
    + "%same = arith.cmpi eq, %value, %own : i32\nscf.if %same {\nmemref.store %own, %out[%t] : memref<?xi32>\n}",
    "is used in an address": OWN
    + "%at = arith.index_cast %value : i32 to index\nmemref.store %own, %out[%at] : memref<?xi32>",
}


@pytest.mark.parametrize("use", USES)
def test_uninitialised_bytes_may_be_loaded_but_not_used(use):
    found = fault(HALF_FILLED.format(0x1FF) + USES[use], BYTES, match=f"uninitialised LDS {use}")
    assert "vector.load" in found.related[0][0].source_line()
    assert (output(HALF_FILLED.format(0xFF) + USES[use], BYTES) == THREADS).all()


def test_uninitialised_data_is_followed_through_loops_selects_and_shuffles():
    body = (
        OWN
        + """%written = arith.cmpi ult, %t, %c32 : index
      scf.if %written {{
        memref.store %own, %tile[%t] : memref<128xi32, LDS>
      }}
      %zero = arith.constant 0 : i32
      %sum = scf.for %i = %c0 to %c3 step %c1 iter_args(%total = %zero) -> i32 {{
        %v = memref.load %tile[%t] : memref<128xi32, LDS>
        %next = arith.addi %total, %v : i32
        scf.yield %next : i32
      }}
      %distance = arith.constant {} : i32
      %width = arith.constant 64 : i32
      %other, %valid = gpu.shuffle xor %sum, %distance, %width : i32
      %value = arith.select %written, %other, %zero : i32
      memref.store %value, %out[%t] : memref<?xi32>"""
    )
    fault(body.format(32), block=64, match="uninitialised")
    assert output(body.format(1), block=64).tolist() == [3 * (t ^ 1) * (t < 32) for t in range(64)]


def test_lds_is_uninitialised_again_in_each_workgroup():
    body = "%writes = arith.cmpi eq, %g, %c0 : index\nscf.if %writes {\n" + FILL + "}\n" + read_partner(0)
    assert fault(body, grid=2, threads=1, match="uninitialised").workgroup == (1, 0, 0)


# Matrix instructions


def test_a_matrix_instruction_needs_every_lane():
    body = """%some = arith.cmpi ult, %t, %c{} : index
      scf.if %some {{
        %a = arith.constant dense<1.0> : vector<4xf16>
        %zero = arith.constant dense<0.0> : vector<4xf32>
        %d = amdgpu.mfma 16x16x16 %a * %a + %zero blgp = none : vector<4xf16>, vector<4xf16>, vector<4xf32>
        %sum = vector.extract %d[0] : f32 from vector<4xf32>
        %value = arith.fptosi %sum : f32 to i32
        memref.store %value, %out[%t] : memref<?xi32>
      }}"""
    assert fault(body.format(48), match="partial exec mask.*0-47", at="amdgpu.mfma").lane == 48
    assert output(body.format(64)).tolist() == [16] * 64 + [-1] * 64


# Faults that hide behind something harmless


def test_a_store_still_races_after_an_identical_one():
    body = f"""{WAVE}%zero = arith.constant 0 : i32
      memref.store %zero, %tile[%c0] : memref<128xi32, LDS>
      BARRIER
      scf.if %first {{}} else {{
        %own = arith.index_cast %wave : index to i32
        memref.store %own, %tile[%c0] : memref<128xi32, LDS>
      }}"""
    found = fault_of(
        mlir("", body.replace("BARRIER", ""), TILE), block=128, match="LDS race", at="store %own"
    )
    assert "store %zero" in found.related[0][0].source_line()
    run(mlir("", body.replace("BARRIER", "gpu.barrier"), TILE), block=128)
    run(mlir("", body.replace("BARRIER", "").replace("store %own", "store %zero"), TILE), block=192)


def test_only_in_tritons_lds_may_one_store_write_different_copies():
    def kernel(name, stores):
        store = f"store i32 %t, ptr addrspace(3) @{name}\n"
        return llvm("", store * stores, f"@{name} = external addrspace(3) global [0 x i8]")

    run(as_tritons(kernel("tile", 1)), block=192, lds_bytes=4)
    for faulty in as_tritons(kernel("global_smem", 2)), kernel("global_smem", 1), kernel("tile", 1):
        fault_of(faulty, block=192, lds_bytes=4, match="LDS race", at="store i32")


def test_an_atomic_may_not_return_uninitialised_lds():
    body = f"""{OWN}%old = memref.atomic_rmw addi %own, %tile[%t] : (i32, memref<128xi32, LDS>) -> i32
      memref.store %old, %out[%t] : memref<?xi32>"""
    out = np.zeros(64, np.int32)
    fault_of(mlir(OUT, body, TILE), out, match="uninitialised LDS", at="atomic_rmw")
    run(mlir(OUT, body.replace("store %old", "store %own"), TILE), out)
    assert output(FILL + body.removeprefix(OWN)).tolist() == THREADS.tolist()


@pytest.mark.parametrize("update", ["addf", "mulf"], ids=["native", "retried"])
def test_an_atomic_that_is_no_lock_excuses_no_race(update):
    body = f"""%two = arith.constant 2.0 : f32
      %old = memref.atomic_rmw {update} %two, %total[%c0] : (f32, memref<1xf32>) -> f32
      memref.store %old, %out[%INDEX] : memref<2xf32>"""
    racy, mended = (
        mlir("%total: memref<1xf32>, %out: memref<2xf32>", body.replace("INDEX", i)) for i in "tg"
    )
    total, out = np.ones(1, np.float32), np.zeros(2, np.float32)
    run(mended, total, out, grid=2, block=1, threads=1)
    assert out.tolist() == [1, 3 if update == "addf" else 2]
    fault_of(racy, total, out, grid=2, block=1, threads=1, match="race between workgroups")


def test_workgroups_race_through_arguments_that_overlap():
    body = """%second = trunc i32 %g to i1
      %array = select i1 %second, ptr %b, ptr %a
      %own = getelementptr i32, ptr %array, i32 %t
      store i32 %g, ptr %own"""
    kernel, whole = llvm("ptr %a, ptr %b", body), np.zeros(128, np.int32)
    run(kernel, whole, whole[64:], grid=2)
    assert (whole == THREADS // 64).all()
    fault_of(kernel, whole, whole[63:], grid=2, threads=1, match="race between workgroups")


@pytest.mark.parametrize("flip", [1, -1])
def test_a_vector_may_not_run_over_the_edge_of_a_view(flip):
    view = "memref<?x?xi32, strided<[?, 1], offset: ?>>"
    body = f"""%ones = arith.constant dense<1> : vector<4xi32>
      vector.store %ones, %view[%t, %start] : {view}, vector<4xi32>"""
    kernel, whole = mlir(f"%view: {view}, %start: index", body), np.zeros((4, 16), np.int32)
    run(kernel, whole[::flip, 2:10], 4, block=4)
    fault_of(
        kernel, whole[::flip, 2:10], 5, block=3, match="between the elements" if flip > 0 else "out-of-bounds"
    )
    assert whole.tolist() == [[0] * 6 + [1] * 4 + [0] * 6] * 4


@pytest.mark.parametrize("order", ["{signal}{store}{wait}{load}", "{store}{signal}{load}{wait}"])
def test_an_access_between_signal_and_wait_is_ordered_by_neither(order):
    parts = {"signal": "rocdl.s.barrier.signal id = -1\n", "wait": "rocdl.s.barrier.wait id = -1\n"}
    parts |= {"store": FILL + WAIT, "load": read_partner(64)}
    out, racy = np.zeros(128, np.int32), mlir(OUT, order.format(**parts), TILE)
    fault_of(racy, out, chip="gfx1201", block=128, match="LDS race")
    mended = "{store}{signal}{wait}{load}{signal}".format(**parts) + read_partner(1).replace("%partner", "%p")
    mended = mended.replace("%value = memref.load %tile[%p]", "%unused = memref.load %tile[%p]")
    run(mlir(OUT, mended, TILE), out, chip="gfx1201", block=128, grid=3000, threads=1)
    assert (out == THREADS ^ 64).all()


def test_padding_may_pass_through_a_function_of_a_vector():
    body = """%one = arith.constant 1.0 : f32
      memref.store %one, %tile[%t, %c0] : memref<64x4xf32, LDS>
      %row = vector.load %tile[%t, %c0] : memref<64x4xf32, LDS>, vector<4xf32>
      %powers = math.exp %row : vector<4xf32>
      %kept = vector.extract %powers[COLUMN] : f32 from vector<4xf32>
      memref.store %kept, %out[%t] : memref<?xf32>"""
    mended, faulty = (
        mlir("%out: memref<?xf32>", body.replace("COLUMN", n), "%tile: memref<64x4xf32, LDS>") for n in "01"
    )
    run(mended, out := np.zeros(64, np.float32))
    assert (out == np.float32(np.e)).all()
    fault_of(faulty, out, match="uninitialised LDS is stored")
