// The ops that standard_ops.mlir leaves out, but for those that differ from another only in name.
memref.global "private" @g : memref<2xf32> = uninitialized
func.func private @callee(f32) -> f32
func.func @others(%m: memref<8x8xf32>, %i: index, %v: vector<4xf32>, %b: i1, %x: f32, %n: i32, %k: vector<4xi1>, %s: memref<1xindex>, %w: vector<2x4xf32>, %iv: vector<4xindex>) {
  %0 = affine.apply affine_map<()[s] -> (s + 1)>()[%i]
  %1 = affine.max affine_map<()[s] -> (s, 1)>()[%i]
  %2 = affine.min affine_map<()[s] -> (s, 1)>()[%i]
  affine.parallel (%j) = (0) to (8) step (2) {
    affine.prefetch %m[%j, 0], read, locality<3>, data : memref<8x8xf32>
    %3 = affine.vector_load %m[%j, 0] : memref<8x8xf32>, vector<4xf32>
    affine.vector_store %3, %m[%j, 4] : memref<8x8xf32>, vector<4xf32>
  }
  %4 = builtin.unrealized_conversion_cast %i : index to i64
  %5 = func.call @callee(%x) : (f32) -> f32
  %6 = func.constant @callee : (f32) -> f32
  %7 = func.call_indirect %6(%x) : (f32) -> f32
  %8 = gpu.wait async
  %9, %10 = gpu.alloc async [%8] (%i) : memref<?xf32>
  %11 = gpu.alloc host_shared () : memref<8x8xf32>
  gpu.memcpy %11, %m : memref<8x8xf32>, memref<8x8xf32>
  gpu.memset %11, %x : memref<8x8xf32>, f32
  gpu.dealloc %11 : memref<8x8xf32>
  %12 = memref.cast %m : memref<8x8xf32> to memref<*xf32>
  gpu.host_register %12 : memref<*xf32>
  gpu.host_unregister %12 : memref<*xf32>
  gpu.set_default_device %n
  %13 = gpu.num_subgroups upper_bound 4 : index
  %14 = gpu.all_reduce %x {
  ^bb0(%left: f32, %right: f32):
    gpu.yield %left : f32
  } : (f32) -> f32
  %15 = memref.alloc(%i) {alignment = 16} : memref<?xf32>
  memref.dealloc %15 : memref<?xf32>
  %16 = memref.alloca_scope -> f32 { memref.alloca_scope.return %x : f32 }
  %17:2 = memref.distinct_objects %m, %s : memref<8x8xf32>, memref<1xindex>
  %18 = memref.get_global @g : memref<2xf32>
  memref.prefetch %m[%i, %i], write, locality<1>, data : memref<8x8xf32>
  %19 = memref.rank %12 : memref<*xf32>
  %20 = memref.reshape %m(%s) : (memref<8x8xf32>, memref<1xindex>) -> memref<?xf32>
  memref.store %x, %m[%i, %i] {nontemporal = true, alignment = 4} : memref<8x8xf32>
  scf.forall (%j) in (%i) { memref.store %x, %m[%j, %j] : memref<8x8xf32> }
  %21 = scf.if %b -> f32 { scf.yield %x : f32 } else { scf.yield %5 : f32 }
  %22 = scf.parallel (%j) = (%i) to (%i) step (%i) init (%x) -> f32 {
    scf.reduce(%x : f32) {
    ^bb0(%left: f32, %right: f32):
      scf.reduce.return %left : f32
    }
  }
  %23 = vector.bitcast %v : vector<4xf32> to vector<8xf16>
  %24 = vector.broadcast %x : f32 to vector<4xf32>
  vector.compressstore %m[%i, %i], %k, %v {alignment = 4} : memref<8x8xf32>, vector<4xi1>, vector<4xf32>
  %25 = vector.expandload %m[%i, %i], %k, %v {alignment = 4} : memref<8x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %26 = vector.extract_strided_slice %v {offsets = [1], sizes = [2], strides = [1]} : vector<4xf32> to vector<2xf32>
  %27 = vector.fma %v, %v, %v : vector<4xf32>
  %28 = vector.load %m[%i, %i] {nontemporal = true, alignment = 4} : memref<8x8xf32>, vector<4xf32>
  vector.store %v, %m[%i, %i] {nontemporal = true, alignment = 4} : memref<8x8xf32>, vector<4xf32>
  %29 = vector.mask %k { vector.reduction <add>, %v : vector<4xf32> into f32 } : vector<4xi1> -> f32
  %30 = vector.maskedload %m[%i, %i], %k, %v {alignment = 4} : memref<8x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %m[%i, %i], %k, %v {alignment = 4} : memref<8x8xf32>, vector<4xi1>, vector<4xf32>
  %31 = vector.gather %m[%i, %i][%iv], %k, %v {alignment = 4} : memref<8x8xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %m[%i, %i][%iv], %k, %v {alignment = 4} : memref<8x8xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32>
  vector.print %v : vector<4xf32> punctuation <comma>
  vector.print str "text"
  %32 = vector.shape_cast %w : vector<2x4xf32> to vector<8xf32>
  %33 = vector.type_cast %m : memref<8x8xf32> to memref<vector<8x8xf32>>
  cf.br ^next(%x : f32)
^next(%y: f32):
  ub.unreachable
}
