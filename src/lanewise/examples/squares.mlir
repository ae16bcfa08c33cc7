// A whole program. Run it with: lanewise run squares.mlir --chip gfx942
func.func private @printMemrefI32(memref<*xi32>)

func.func @main() {
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %squares = memref.alloc() : memref<8xi32>
  %unranked = memref.cast %squares : memref<8xi32> to memref<*xi32>
  gpu.host_register %unranked : memref<*xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c8, %sy = %c1, %sz = %c1) {
    %i = arith.index_cast %tx : index to i32
    %square = arith.muli %i, %i : i32
    memref.store %square, %squares[%tx] : memref<8xi32>
    gpu.terminator
  }
  call @printMemrefI32(%unranked) : (memref<*xi32>) -> ()
  memref.dealloc %squares : memref<8xi32>
  return
}
