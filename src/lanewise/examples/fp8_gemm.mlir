// C[M, N] = scale * A[M, K] * B[N, K]^T, from fp8 into f32, on gfx942's 32x32x16 MFMA.
// M and N are multiples of 64, and K of 64. Block 256, grid (N / 64, M / 64).
// The workgroup stages 64x64 tiles of A and B in LDS, and each of its four waves owns a 32x32 quarter of C.
!fp8 = f8E4M3FNUZ
!tile = memref<64x72x!fp8, #gpu.address_space<workgroup>>  // Eight spare bytes a row spread it over the banks.

gpu.module @kernels {
  gpu.func @fp8_gemm(%scale: f32, %A: memref<?x?x!fp8>, %B: memref<?x?x!fp8>, %C: memref<?x?xf32>)
      workgroup(%tile_a: !tile, %tile_b: !tile) kernel attributes {known_block_size = array<i32: 256, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c16 = arith.constant 16 : index
    %c64 = arith.constant 64 : index
    %zero = arith.constant dense<0.0> : vector<16xf32>
    %K = memref.dim %A, %c1 : memref<?x?x!fp8>
    %t = gpu.thread_id x
    %bx = gpu.block_id x
    %by = gpu.block_id y

    // Each thread copies 16 bytes of one row of each tile.
    %row = affine.apply affine_map<(t) -> (t floordiv 4)>(%t)
    %col = affine.apply affine_map<(t) -> (t mod 4 * 16)>(%t)
    %row_a = affine.apply affine_map<(b, r) -> (b * 64 + r)>(%by, %row)
    %row_b = affine.apply affine_map<(b, r) -> (b * 64 + r)>(%bx, %row)

    // Lane l holds row l mod 32 of A and of B, and the eight values along k that start at 8 * (l / 32).
    // `lanewise layout gfx942 v_mfma_f32_32x32x16_fp8_fp8` draws it.
    %m = affine.apply affine_map<(t) -> (t floordiv 128 * 32 + t mod 32)>(%t)
    %n = affine.apply affine_map<(t) -> (t floordiv 64 mod 2 * 32 + t mod 32)>(%t)

    %acc = scf.for %k = %c0 to %K step %c64 iter_args(%outer = %zero) -> vector<16xf32> {
      %from = arith.addi %k, %col : index
      %next_a = vector.load %A[%row_a, %from] : memref<?x?x!fp8>, vector<16x!fp8>
      %next_b = vector.load %B[%row_b, %from] : memref<?x?x!fp8>, vector<16x!fp8>
      amdgpu.lds_barrier  // Every wave has read the last tiles.
      vector.store %next_a, %tile_a[%row, %col] : !tile, vector<16x!fp8>
      vector.store %next_b, %tile_b[%row, %col] : !tile, vector<16x!fp8>
      amdgpu.lds_barrier
      %sum = scf.for %step = %c0 to %c64 step %c16 iter_args(%inner = %outer) -> vector<16xf32> {
        %at = affine.apply affine_map<(s, t) -> (s + t mod 64 floordiv 32 * 8)>(%step, %t)
        %a = vector.load %tile_a[%m, %at] : !tile, vector<8x!fp8>
        %b = vector.load %tile_b[%n, %at] : !tile, vector<8x!fp8>
        %d = amdgpu.mfma 32x32x16 %a * %b + %inner blgp = none : vector<8x!fp8>, vector<8x!fp8>, vector<16xf32>
        scf.yield %d : vector<16xf32>
      }
      scf.yield %sum : vector<16xf32>
    }

    // A lane's 16 results lie in one column, in four runs of four rows.
    %j = affine.apply affine_map<(b, n) -> (b * 64 + n)>(%bx, %n)
    scf.for %r = %c0 to %c16 step %c1 {
      %i = affine.apply affine_map<(b, t, r) ->
          (b * 64 + t floordiv 128 * 32 + r floordiv 4 * 8 + t mod 64 floordiv 32 * 4 + r mod 4)>(%by, %t, %r)
      %total = vector.extract %acc[%r] : f32 from vector<16xf32>
      %scaled = arith.mulf %total, %scale : f32
      memref.store %scaled, %C[%i, %j] : memref<?x?xf32>
    }
    gpu.return
  }
}
