// Nearly every op of the standard dialects, with its optional parts.
#map = affine_map<(d0) -> (d0)>
module attributes {gpu.container_module} {
memref.global "private" constant @g : memref<2xf32> = dense<[1.0, 2.0]> {alignment = 16}
memref.global "private" @u : memref<2xf32, 3> = uninitialized
gpu.module @m [#rocdl.target] attributes {a} {
gpu.func @k(%m: memref<8x8xf32>, %i: index, %v: vector<4xf32>, %b: i1, %x: f32, %n: i32, %k: vector<4xi1>, %iv: vector<4xindex>, %w: vector<2x4xf32>, %by: memref<?xi8>) workgroup(%l: memref<4xf32, 3> {llvm.align = 16}) private(%p: memref<4xf32, 5>) kernel attributes {known_block_size = array<i32: 1,1,1>} {
  %t = gpu.thread_id x upper_bound 4
  %l2 = gpu.lane_id upper_bound 64
  %sg = gpu.subgroup_id : index
  %ss = gpu.subgroup_size : index
  %s, %ok = gpu.shuffle xor %x, %n, %n : f32
  %s2, %ok2 = gpu.rotate %x, 1, 16 : f32
  %r = gpu.subgroup_reduce add %x uniform cluster(size = 4, stride = 2) : (f32) -> f32
  %r2 = gpu.all_reduce add %x uniform {} : (f32) -> f32
  %r3 = gpu.subgroup_broadcast %x, specific_lane %n : f32
  %r4 = gpu.subgroup_broadcast %x, first_active_lane : f32
  gpu.barrier
  gpu.printf "a %d", %n, %x : i32, f32
  %d = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
  %a = arith.addi %n, %n overflow<nsw,nuw> : i32
  %a2 = arith.addf %x, %x fastmath<nnan,ninf> : f32
  %a3 = arith.divsi %n, %n exact : i32
  %a4 = arith.truncf %x toward_zero fastmath<fast> : f32 to f16
  %a5 = arith.cmpf ogt, %x, %x : f32
  %a6:2 = arith.addui_extended %n, %n : i32, i1
  %a7:2 = arith.mulsi_extended %n, %n : i32
  %a8 = arith.trunci %n overflow<nsw> : i32 to i8
  %a9 = arith.select %k, %v, %v : vector<4xi1>, vector<4xf32>
  %c = arith.constant 4 : i32
  %tr = arith.constant true
  %ld = memref.load %m[%i, %i] {nontemporal = true, alignment = 4} : memref<8x8xf32>
  %sv = memref.subview %m[%i, 0][2, %i][1, 1] : memref<8x8xf32> to memref<2x?xf32, strided<[8,1], offset: ?>>
  %rc = memref.reinterpret_cast %m to offset: [0], sizes: [64], strides: [1] : memref<8x8xf32> to memref<64xf32>
  %ex = memref.expand_shape %rc [[0, 1]] output_shape [8, 8] : memref<64xf32> into memref<8x8xf32>
  %co = memref.collapse_shape %m [[0, 1]] : memref<8x8xf32> into memref<64xf32>
  %tp = memref.transpose %m (i, j) -> (j, i) : memref<8x8xf32> to memref<8x8xf32, strided<[1,8]>>
  %vw = memref.view %by[%i][%i] : memref<?xi8> to memref<?xf32>
  %md:6 = memref.extract_strided_metadata %m : memref<8x8xf32> -> memref<f32>, index, index, index, index, index
  %at = memref.atomic_rmw addf %x, %m[%i, %i] : (f32, memref<8x8xf32>) -> f32
  %ga = memref.generic_atomic_rmw %m[%i, %i] : memref<8x8xf32> {
  ^bb0(%cur: f32):
    memref.atomic_yield %cur : f32
  }
  %aa = memref.assume_alignment %m, 16 : memref<8x8xf32>
  %al = memref.alloca(%i) {alignment = 8} : memref<?xf32, 5>
  %ms = memref.memory_space_cast %l : memref<4xf32, 3> to memref<4xf32>
  %pi = memref.extract_aligned_pointer_as_index %m : memref<8x8xf32> -> index
  %dm = memref.dim %m, %i : memref<8x8xf32>
  memref.copy %m, %m : memref<8x8xf32> to memref<8x8xf32>
  %e = vector.extract %w[1, %i] : f32 from vector<2x4xf32>
  %in = vector.insert %v, %w[1] : vector<4xf32> into vector<2x4xf32>
  %is = vector.insert_strided_slice %v, %w {offsets = [0, 0], strides = [1]} : vector<4xf32> into vector<2x4xf32>
  %sh = vector.shuffle %v, %v [0, 5, -1] : vector<4xf32>, vector<4xf32>
  %rd = vector.reduction <add>, %v, %x fastmath<fast> : vector<4xf32> into f32
  %mr = vector.multi_reduction <add>, %w, %v [0] : vector<2x4xf32> to vector<4xf32>
  %g = vector.gather %m[%i, %i][%iv], %k, %v : memref<8x8xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %m[%i, %i][%iv], %k, %v : memref<8x8xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32>
  vector.maskedstore %m[%i, %i], %k, %v : memref<8x8xf32>, vector<4xi1>, vector<4xf32>
  %t1 = vector.transfer_read %m[%i, %i], %x, %k {in_bounds = [true], permutation_map = affine_map<(a,b)->(a)>} : memref<8x8xf32>, vector<4xf32>
  vector.transfer_write %v, %m[%i, %i] : vector<4xf32>, memref<8x8xf32>
  %cm = vector.constant_mask [2] : vector<4xi1>
  %cr = vector.create_mask %i : vector<4xi1>
  %fe = vector.from_elements %x, %x : vector<2xf32>
  %te:2 = vector.to_elements %fe : vector<2xf32>
  %tt = vector.transpose %w, [1, 0] : vector<2x4xf32> to vector<4x2xf32>
  %il = vector.interleave %v, %v : vector<4xf32> -> vector<8xf32>
  %di:2 = vector.deinterleave %v : vector<4xf32> -> vector<2xf32>
  %st = vector.step : vector<4xindex>
  %op = vector.outerproduct %fe, %v, %w {kind = #vector.kind<mul>} : vector<2xf32>, vector<4xf32>
  %ct = vector.contract {indexing_maps = [#map, #map, affine_map<(d0)->()>], iterator_types = ["reduction"]} %v, %v, %x : vector<4xf32>, vector<4xf32> into f32
  %sc:2 = vector.scan <add>, %w, %v {inclusive = true, reduction_dim = 0} : vector<2x4xf32>, vector<4xf32>
  %ub = ub.poison : vector<4xf32>
  %ix = index.constant 3
  %iy = index.cmp slt(%ix, %ix)
  %iz = index.add %ix, %ix
  %iw = index.casts %ix : index to i32
  %mp = math.fpowi %x, %n : f32, i32
  %mi = math.isnan %x : f32
  %mc = math.clampf %x to [%x, %x] : f32
  %mn:2 = math.sincos %x : f32
  %f = scf.for unsigned %j = %n to %n step %n iter_args(%q = %x) -> f32 : i32 { scf.yield %q : f32 }
  %wh = scf.while (%q = %x) : (f32) -> f32 { scf.condition(%b) %q : f32 } do { ^bb0(%z: f32): scf.yield %z : f32 } attributes {a}
  %sw = scf.index_switch %i -> f32 case 1 { scf.yield %x : f32 } default { scf.yield %x : f32 }
  scf.index_switch %i case 1 { scf.yield } default { }
  %er = scf.execute_region -> f32 { scf.yield %x : f32 }
  %af = affine.for %j = max affine_map<()[s]->(s, 1)>()[%t] to %t step 2 iter_args(%q = %x) -> f32 {
    %z = affine.load %m[%j + 1, symbol(%t)] : memref<8x8xf32>
    affine.store %z, %m[%j, 0] : memref<8x8xf32>
    affine.if affine_set<(d)[s]: (d - s >= 0)>(%j)[%t] { } else { gpu.barrier }
    affine.yield %q : f32 }
  %dl:2 = affine.delinearize_index %i into (4, %i) : index, index
  %li = affine.linearize_index disjoint [%i, %i] by (4, %i) : index
  cf.assert %b, "msg"
  cf.cond_br %b weights([1, 2]), ^a(%x : f32), ^b
^a(%y: f32):
  cf.switch %n : i32, [ default: ^b, 1: ^a(%y : f32), 2: ^b ]
^b:
  gpu.return
}
gpu.func @e() kernel { gpu.return }
}
func.func @h(%i: index, %n: i32) {
  gpu.launch blocks(%a, %b, %c) in (%d = %i, %e = %i, %f = %i) threads(%g, %h, %j) in (%k = %i, %l = %i, %m = %i) dynamic_shared_memory_size %n module(@a) function(@b) workgroup(%w: memref<4xf32, 3>) { gpu.terminator } {x}
  gpu.launch_func @m::@e blocks in (%i, %i, %i) threads in (%i, %i, %i) dynamic_shared_memory_size %n
  return
}
gpu.binary @bin [#gpu.object<#rocdl.target, properties = {O = 2}, bin = "abc">]
}
