import numpy as np
import pytest
from support.arrays import LANES, check, random, refusal, run_on
from support.harness import run_passes

T = np.arange(LANES)


def test_static_moves_of_elements():
    x, y, row = random((LANES, 2, 3, 4)), random((LANES, 2, 3, 4), seed=1), random((LANES, 4), seed=2)
    body = """
        %transposed = vector.transpose %x, [2, 0, 1] : !v to vector<4x2x3xi32>
        %reshaped = vector.shape_cast %x : !v to vector<4x6xi32>
        %flat = vector.shape_cast %x : !v to vector<24xi32>
        %plane = vector.extract %x[1] : vector<3x4xi32> from !v
        %item = vector.extract %x[1, 2, 3] : i32 from !v
        %replaced = vector.insert %row, %x[0, 2] : vector<4xi32> into !v
        %window = vector.extract_strided_slice %x {offsets = [1, 1, 1], sizes = [1, 2, 3], strides = [1, 1, 1]}
            : !v to vector<1x2x3xi32>
        %pasted = vector.insert_strided_slice %window, %y {offsets = [0, 1, 0], strides = [1, 1, 1]}
            : vector<1x2x3xi32> into !v
        %stretched = vector.broadcast %window : vector<1x2x3xi32> to vector<2x2x2x3xi32>
        %splat = vector.broadcast %item : i32 to vector<2x3xi32>
        %shuffled = vector.shuffle %x, %y [3, 0, 2] : !v, !v
        %uneven = vector.shuffle %row, %flat [27, 1, 4] : vector<4xi32>, vector<24xi32>
        %zipped = vector.interleave %x, %y : !v -> vector<2x3x8xi32>
        %even, %odd = vector.deinterleave %x : !v -> vector<2x3x2xi32>
        %halves = vector.bitcast %x : !v to vector<2x3x8xi16>
        %e:4 = vector.to_elements %row : vector<4xi32>
        %square = vector.from_elements %e#3, %e#2, %e#1, %e#0 : vector<2x2xi32>"""
    replaced, pasted, window, flat = x.copy(), y.copy(), x[:, 1:, 1:, 1:], x.reshape(LANES, -1)
    replaced[:, 0, 2], pasted[:, :1, 1:, :3] = row, window
    expected = {
        **{"transposed": x.transpose(0, 3, 1, 2), "reshaped": x.reshape(-1, 4, 6), "flat": flat},
        **{"plane": x[:, 1], "item": x[:, 1, 2, 3], "replaced": replaced, "window": window, "pasted": pasted},
        "stretched": np.broadcast_to(window[:, None], (LANES, 2, 2, 2, 3)),
        "splat": np.broadcast_to(x[:, 1:, 2:, 3], (LANES, 2, 3)),
        "shuffled": np.concatenate([x, y], 1)[:, [3, 0, 2]],
        "uneven": np.concatenate([row, flat], 1)[:, [27, 1, 4]],
        "zipped": np.stack([x, y], -1).reshape(-1, 2, 3, 8),
        **{"even": x[..., ::2], "odd": x[..., 1::2], "halves": x.view(np.int16)},
        "square": row[:, ::-1].reshape(-1, 2, 2),
    }
    check(body, {"x": x, "y": y, "row": row}, expected, types={"v": "vector<2x3x4xi32>"})


def test_positions_and_masks_known_only_at_run_time():
    x, n = random((LANES, 2, 3, 4)), random(LANES, np.int64, -2, 7, seed=1)
    n[:2] = 1 << 32, -(1 << 32) + 2
    body = """
        %i = arith.remui %t, %c2 : index
        %j = arith.remui %t, %c3 : index
        %k = arith.remui %t, %c4 : index
        %item = vector.extract %x[%i, %j, %k] : i32 from !v
        %plane = vector.extract %x[%i] : vector<3x4xi32> from !v
        %seven = arith.constant 7 : i32
        %marked = vector.insert %seven, %x[1, %j, %k] : i32 into !v
        %doubled = vector.insert %plane, %x[%c0] : vector<3x4xi32> into !v
        %bound = arith.index_cast %n : i64 to index
        %mask = vector.create_mask %j, %bound : vector<3x4xi1>
        %fixed = vector.constant_mask [2, 1] : vector<3x4xi1>
        %steps = vector.step : vector<4xindex>
        %counted = arith.index_cast %steps : vector<4xindex> to vector<4xi64>"""
    marked, doubled, (rows, columns) = x.copy(), x.copy(), np.indices((3, 4))
    marked[T, 1, T % 3, T % 4], doubled[:, 0] = 7, x[T, T % 2]
    expected = {
        **{"item": x[T, T % 2, T % 3, T % 4], "plane": x[T, T % 2], "marked": marked, "doubled": doubled},
        "mask": (rows < T[:, None, None] % 3) & (columns < n[:, None, None]),
        "fixed": np.broadcast_to((rows < 2) & (columns < 1), (LANES, 3, 4)),
        "counted": np.broadcast_to(np.arange(4), (LANES, 4)),
    }
    check(body, {"x": x, "n": n}, expected, types={"v": "vector<2x3x4xi32>"})


KINDS = {
    "i32": {
        "add": np.add,
        "mul": np.multiply,
        "minsi": np.minimum,
        "xor": np.bitwise_xor,
        "and": np.bitwise_and,
    },
    "f32": {"add": np.add, "mul": np.multiply, "maxnumf": np.maximum, "minimumf": np.minimum},
}


@pytest.mark.parametrize(("element", "dtype"), [("i32", np.int32), ("f32", np.float32)])
def test_reductions(element, dtype):
    x, acc = random((LANES, 2, 3, 2), dtype, -3, 4), random((LANES, 3), dtype, -3, 4, seed=1)
    lines, expected = [f"%start = vector.extract %acc[0] : {element} from !row"], {}
    for kind, rule in KINDS[element].items():
        lines += [
            f"%{kind}_row = vector.reduction <{kind}>, %acc : !row into {element}",
            f"%{kind}_from = vector.reduction <{kind}>, %acc, %start : !row into {element}",
            f"%{kind}_some = vector.multi_reduction <{kind}>, %x, %acc [0, 2] : !v to !row",
            f"%{kind}_whole = vector.multi_reduction <{kind}>, %x, %start [0, 1, 2] : !v to {element}",
        ]
        expected |= {
            f"{kind}_row": rule.reduce(acc, 1, dtype),
            f"{kind}_from": rule(rule.reduce(acc, 1, dtype), acc[:, 0]),
            f"{kind}_some": rule(rule.reduce(x, (1, 3), dtype), acc),
            f"{kind}_whole": rule(rule.reduce(x, (1, 2, 3), dtype), acc[:, 0]),
        }
    types = {"v": f"vector<2x3x2x{element}>", "row": f"vector<3x{element}>"}
    check("\n".join(lines), {"x": x, "acc": acc}, expected, types=types)


def test_scans():
    x, start = random((LANES, 3, 4)), random((LANES, 3), seed=1)
    body = """
        %running, %total = vector.scan <add>, %x, %start {inclusive = true, reduction_dim = 1 : i64}
            : vector<3x4xi32>, vector<3xi32>
        %before, %last = vector.scan <add>, %x, %start {inclusive = false, reduction_dim = 1 : i64}
            : vector<3x4xi32>, vector<3xi32>"""
    running = x.cumsum(2, np.int32)
    before = running - x + start[..., None]
    expected = {"running": running, "total": running[..., -1], "before": before, "last": before[..., -1]}
    check(body, {"x": x, "start": start}, expected)


def contraction(subscripts, operands, types):
    loops = sorted(set(subscripts) - set(",->"))
    parts = subscripts.replace("->", ",").split(",")
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(part)})>" for part in parts)
    kinds = ", ".join('"parallel"' if loop in parts[2] else '"reduction"' for loop in loops)
    return f"vector.contract {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} {operands} : {types}"


def test_products():
    a, b = random((LANES, 2, 3), np.float16, -9, 9), random((LANES, 4, 3), np.float16, -9, 9, seed=1)
    c, u, v = (random((LANES, *shape), np.float32, seed=2) for shape in ((4, 2), (4,), (2,)))
    p = random((LANES, 2, 3), np.int8, seed=3)
    body = f"""
        %zero = arith.constant 0 : i32
        %matmul = {contraction("ik,jk->ji", "%a, %b, %c", "vector<2x3xf16>, vector<4x3xf16> into !c")}
        %matvec = {contraction("ij,j->i", "%c, %v, %u", "!c, vector<2xf32> into vector<4xf32>")}
        %dot = {contraction("ij,ij->", "%p, %p, %zero", "vector<2x3xi8>, vector<2x3xi8> into i32")}
        %outer = vector.outerproduct %u, %v, %c : vector<4xf32>, vector<2xf32>
        %scale = vector.extract %v[1] : f32 from vector<2xf32>
        %scaled = vector.outerproduct %u, %scale : vector<4xf32>, f32
        %fused = vector.fma %c, %c, %c : !c"""
    expected = {
        "matmul": np.einsum("tik,tjk->tji", a, b, dtype=np.float32) + c,
        "matvec": np.einsum("tij,tj->ti", c, v) + u,
        "dot": np.einsum("tij,tij->t", p, p, dtype=np.int32),
        **{"outer": u[:, :, None] * v[:, None] + c, "scaled": u * v[:, 1:], "fused": c * c + c},
    }
    check(body, {"a": a, "b": b, "c": c, "u": u, "v": v, "p": p}, expected, types={"c": "vector<4x2xf32>"})


def test_ops_under_a_mask():
    x, mask, acc = (
        random((LANES, 2, 3)),
        random((LANES, 2, 3), bool, 0, 2, seed=1),
        random((LANES, 2), seed=2),
    )
    body = f"""
        %pad = arith.constant 9 : i32
        %row = vector.extract %x[0] : vector<3xi32> from !v
        %row_mask = vector.extract %mask[0] : vector<3xi1> from !m
        %read = vector.mask %mask {{
          vector.transfer_read %x_all[%t, %c0, %c0], %pad {{in_bounds = [true, true]}} : !x_all, !v
        }} : !m -> !v
        %least = vector.mask %row_mask {{ vector.reduction <minsi>, %row : vector<3xi32> into i32 }}
            : vector<3xi1> -> i32
        %products = vector.mask %mask {{ vector.multi_reduction <mul>, %x, %acc [1] : !v to !pair }} : !m -> !pair
        %dots = vector.mask %mask {{
          {contraction("ij,j->i", "%x, %row, %acc", "!v, vector<3xi32> into !pair")}
        }} : !m -> !pair
        %outer = vector.mask %mask {{ vector.outerproduct %acc, %row, %x : !pair, vector<3xi32> }} : !m -> !v"""
    expected = {
        "read": np.where(mask, x, 9),
        "least": x[:, 0].min(1, where=mask[:, 0], initial=2**31 - 1),
        "products": x.prod(2, np.int32, where=mask) * acc,
        "dots": (x * x[:, :1]).sum(2, np.int32, where=mask) + acc,
        "outer": x + mask * acc[..., None] * x[:, :1],
    }
    types = {"v": "vector<2x3xi32>", "m": "vector<2x3xi1>", "pair": "vector<2xi32>"}
    check(body, {"x": x, "mask": mask, "acc": acc}, expected, types=types)


def test_masked_loads_and_gathers():
    x, other = random((LANES, 4)), random((LANES, 4), seed=1)
    mask, at = random((LANES, 4), bool, 0, 2, seed=2), random((LANES, 4), low=0, high=4, seed=3)
    body = """
        %masked = vector.maskedload %x_all[%t, %c0], %mask, %other : !x_all, !m, !v into !v
        %expanded = vector.expandload %x_all[%t, %c0], %mask, %other : !x_all, !m, !v into !v
        %gathered = vector.gather %x_all[%t, %c0][%at], %mask, %other : !x_all, !v, !m, !v into !v"""
    expected = {
        "masked": np.where(mask, x, other),
        "expanded": np.where(mask, np.take_along_axis(x, mask.cumsum(1) - 1, 1), other),
        "gathered": np.where(mask, np.take_along_axis(x, at, 1), other),
    }
    check(
        body,
        {"x": x, "other": other, "mask": mask, "at": at},
        expected,
        types={"v": "vector<4xi32>", "m": "vector<4xi1>"},
    )


def test_masked_stores_and_scatters():
    x, mask, out = (
        random((LANES, 4), low=1),
        random((LANES, 4), bool, 0, 2, seed=2),
        np.zeros((3, LANES, 4), np.int32),
    )
    body = """
        %v = vector.load %x[%t, %c0] : !x, !v
        %m = vector.load %mask[%t, %c0] : !mask, !m
        %backwards = arith.constant dense<[3, 2, 1, 0]> : !v
        vector.maskedstore %out[%c0, %t, %c0], %m, %v : !out, !m, !v
        vector.compressstore %out[%c1, %t, %c0], %m, %v : !out, !m, !v
        vector.scatter %out[%c2, %t, %c0][%backwards], %m, %v : !out, !v, !m, !v"""
    run_on(body, {"x": x, "mask": mask, "out": out}, types={"v": "vector<4xi32>", "m": "vector<4xi1>"})
    kept = x * mask
    packed = np.take_along_axis(kept, np.argsort(~mask, 1, kind="stable"), 1)
    np.testing.assert_array_equal(out, [kept, packed, kept[:, ::-1]])


def test_transfer_reads_pad_permute_broadcast_and_mask():
    x, mask = random((LANES, 3, 5)), random((LANES, 2, 4), bool, 0, 2, seed=1)
    place = "vector.transfer_read %x_all[%t, %i, %j], %pad"
    body = f"""
        %i = arith.remui %t, %c3 : index
        %j = arith.remui %t, %c5 : index
        %pad = arith.constant -7 : i32
        %plain = {place} : !x_all, vector<2x4xi32>
        %turned = {place}, %mask {{permutation_map = affine_map<(t, i, j) -> (j, i)>}} : !x_all, vector<4x2xi32>
        %masked = {place}, %mask : !x_all, vector<2x4xi32>
        %repeated = {place} {{in_bounds = [false, true], permutation_map = affine_map<(t, i, j) -> (i, 0)>}}
            : !x_all, vector<2x3xi32>
        %single = {place} : !x_all, vector<i32>
        %item = vector.extract %single[] : i32 from vector<i32>"""
    padded = np.pad(x, [(0, 0), (0, 2), (0, 4)], constant_values=-7)
    plain = np.stack([padded[t, t % 3 :, t % 5 :][:2, :4] for t in T])
    masked = np.where(mask, plain, -7)
    expected = {"plain": plain, "masked": masked, "turned": masked.transpose(0, 2, 1)}
    check(
        body,
        {"x": x, "mask": mask},
        expected | {"repeated": plain[..., :1].repeat(3, 2), "item": plain[:, 0, 0]},
    )


@pytest.mark.parametrize("turned", [False, True])
def test_transfer_writes_stop_at_the_edges(turned):
    x, out = random((LANES, 2, 2), low=1), np.zeros((LANES, 3, 5), np.int32)
    body = f"""
        %i = arith.remui %t, %c3 : index
        %j = arith.remui %t, %c5 : index
        %v = vector.load %x[%t, %c0, %c0] : !x, vector<2x2xi32>
        vector.transfer_write %v, %out[%t, %i, %j]
            {{permutation_map = affine_map<(t, i, j) -> ({"j, i" if turned else "i, j"})>}} : vector<2x2xi32>, !out"""
    run_on(body, {"x": x, "out": out})
    expected = np.zeros((LANES, 4, 6), np.int32)
    for t in T:
        expected[t, t % 3 :, t % 5 :][:2, :2] = x[t].T if turned else x[t]
    np.testing.assert_array_equal(out, expected[:, :3, :5])


def test_only_transfers_take_a_strided_last_dimension():
    x, out = random(2 * LANES), np.zeros(LANES, np.int32)
    start = """
        %pad = arith.constant 0 : i32
        %mask = vector.constant_mask [2] : !m
        %pads = vector.broadcast %pad : i32 to !v"""
    end = "%sum = vector.reduction <add>, %v : !v into i32 \n memref.store %sum, %out[%t] : !out"
    arrays = {"x": x[::2], "out": out}
    types = {"x": "memref<?xi32, strided<[?]>>", "v": "vector<2xi32>", "m": "vector<2xi1>"}
    run_on(f"{start} \n %v = vector.transfer_read %x[%t], %pad : !x, !v \n {end}", arrays, types=types)
    assert out.tolist() == (x[::2] + [*x[2::2], 0]).tolist()
    masked = "%v = vector.maskedload %x[%t], %mask, %pads : !x, !m, !v into !v"
    message, line = refusal(f"{start} \n {masked} \n {end}", arrays, types=types)
    assert "stride" in message and line == masked


def test_a_full_mask_stays_where_a_plain_access_would_be_invalid():
    text = """
      func.func @f(%x: memref<?xi32, strided<[STRIDE]>>, %i: index, %v: vector<2xi32>) {
        %all = vector.constant_mask [2] : vector<2xi1>
        %r = vector.maskedload %x[%i], %all, %v
            : memref<?xi32, strided<[STRIDE]>>, vector<2xi1>, vector<2xi32> into vector<2xi32>
        vector.maskedstore %x[%i], %all, %r : memref<?xi32, strided<[STRIDE]>>, vector<2xi1>, vector<2xi32>
        return
      }"""
    for stride, masked in ("?", 2), ("1", 0):
        assert (
            str(run_passes(text.replace("STRIDE", stride), "canonicalize")).count("vector.masked") == masked
        )
