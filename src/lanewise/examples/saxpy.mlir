// y += a * x, for any chip. Block 256, grid len(y) / 256 rounded up.
gpu.module @kernels {
  gpu.func @saxpy(%a: f32, %x: memref<?xf32>, %y: memref<?xf32>)
      kernel attributes {known_block_size = array<i32: 256, 1, 1>} {
    %first = arith.constant 0 : index
    %length = memref.dim %y, %first : memref<?xf32>
    %own = gpu.global_id x
    %has_work = arith.cmpi slt, %own, %length : index
    scf.if %has_work {
      %term = memref.load %x[%own] : memref<?xf32>
      %old = memref.load %y[%own] : memref<?xf32>
      %scaled = arith.mulf %a, %term : f32
      %new = arith.addf %old, %scaled : f32
      memref.store %new, %y[%own] : memref<?xf32>
    }
    gpu.return
  }
}
