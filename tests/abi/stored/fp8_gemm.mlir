// examples/fp8_gemm.mlir, as `lanewise compile --chip gfx942 --emit mlir` of 0.1.0 wrote it. Never make it anew.
#mmra_tag = #llvm.mmra_tag<"amdgpu-synchronize-as":"local">
module attributes {lanewise.chip = "gfx942", lanewise.wave = 64 : i64} {
  gpu.module @kernels attributes {llvm.data_layout = "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"} {
    llvm.mlir.global internal @__wg_fp8_gemm_0() {addr_space = 3 : i32, alignment = 16 : i64} : !llvm.array<4608 x i8>
    llvm.mlir.global internal @__wg_fp8_gemm_1() {addr_space = 3 : i32, alignment = 16 : i64} : !llvm.array<4608 x i8>
    llvm.func @fp8_gemm(%arg0: f32, %arg1: !llvm.ptr, %arg2: !llvm.ptr, %arg3: i64, %arg4: i64, %arg5: i64, %arg6: i64, %arg7: i64, %arg8: !llvm.ptr, %arg9: !llvm.ptr, %arg10: i64, %arg11: i64, %arg12: i64, %arg13: i64, %arg14: i64, %arg15: !llvm.ptr, %arg16: !llvm.ptr, %arg17: i64, %arg18: i64, %arg19: i64, %arg20: i64, %arg21: i64) attributes {gpu.kernel, gpu.known_block_size = array<i32: 256, 1, 1>, lanewise.arg_names = ["scale", "A", "B", "C"], lanewise.signature = (f32, memref<?x?xf8E4M3FNUZ>, memref<?x?xf8E4M3FNUZ>, memref<?x?xf32>) -> (), rocdl.flat_work_group_size = "256,256", rocdl.kernel, rocdl.reqd_work_group_size = array<i32: 256, 1, 1>} {
      %0 = llvm.mlir.constant(0 : i64) : i64
      %1 = llvm.mlir.constant(64 : i64) : i64
      %2 = llvm.mlir.constant(72 : i64) : i64
      %3 = llvm.mlir.constant(1 : i64) : i64
      %4 = llvm.mlir.constant(16 : i64) : i64
      %5 = llvm.mlir.constant(dense<0.000000e+00> : vector<16xf32>) : vector<16xf32>
      %6 = llvm.mlir.constant(2 : i64) : i64
      %7 = llvm.mlir.constant(3 : i64) : i64
      %8 = llvm.mlir.constant(7 : i64) : i64
      %9 = llvm.mlir.constant(32 : i64) : i64
      %10 = llvm.mlir.constant(31 : i64) : i64
      %11 = llvm.mlir.constant(6 : i64) : i64
      %12 = llvm.mlir.constant(63 : i64) : i64
      %13 = llvm.mlir.constant(5 : i64) : i64
      %14 = llvm.mlir.constant(8 : i64) : i64
      %15 = llvm.mlir.constant(0 : i32) : i32
      %16 = llvm.mlir.constant(4 : i64) : i64
      %17 = llvm.mlir.addressof @__wg_fp8_gemm_0 : !llvm.ptr<3>
      %18 = llvm.getelementptr %17[0, 0] : (!llvm.ptr<3>) -> !llvm.ptr<3>, !llvm.array<4608 x i8>
      %19 = llvm.mlir.addressof @__wg_fp8_gemm_1 : !llvm.ptr<3>
      %20 = llvm.getelementptr %19[0, 0] : (!llvm.ptr<3>) -> !llvm.ptr<3>, !llvm.array<4608 x i8>
      %21 = rocdl.workitem.id.x range <i32, 0, 256> : i32
      %22 = llvm.sext %21 : i32 to i64
      %23 = rocdl.workgroup.id.x range <i32, 0, 2147483647> : i32
      %24 = llvm.sext %23 : i32 to i64
      %25 = rocdl.workgroup.id.y range <i32, 0, 2147483647> : i32
      %26 = llvm.sext %25 : i32 to i64
      %27 = llvm.ashr %22, %6 : i64
      %28 = llvm.and %22, %7 : i64
      %29 = llvm.mul %28, %4 overflow<nsw> : i64
      %30 = llvm.mul %26, %1 overflow<nsw> : i64
      %31 = llvm.add %30, %27 : i64
      %32 = llvm.mul %24, %1 overflow<nsw> : i64
      %33 = llvm.add %32, %27 : i64
      %34 = llvm.ashr %22, %8 : i64
      %35 = llvm.mul %34, %9 overflow<nsw> : i64
      %36 = llvm.and %22, %10 : i64
      %37 = llvm.add %35, %36 : i64
      %38 = llvm.ashr %22, %11 : i64
      %39 = llvm.and %38, %3 : i64
      %40 = llvm.mul %39, %9 overflow<nsw> : i64
      %41 = llvm.add %40, %36 : i64
      llvm.br ^bb1(%0, %5 : i64, vector<16xf32>)
    ^bb1(%42: i64, %43: vector<16xf32>):
      %44 = llvm.icmp "slt" %42, %arg5 : i64
      llvm.cond_br %44, ^bb2, ^bb6
    ^bb2:
      %45 = llvm.add %42, %29 : i64
      %46 = llvm.mul %31, %arg6 : i64
      %47 = llvm.add %46, %45 : i64
      %48 = llvm.getelementptr %arg2[%47] : (!llvm.ptr, i64) -> !llvm.ptr, i8
      %49 = llvm.load %48 {alignment = 1 : i64} : !llvm.ptr -> vector<16xi8>
      %50 = llvm.mul %33, %arg13 : i64
      %51 = llvm.add %50, %45 : i64
      %52 = llvm.getelementptr %arg9[%51] : (!llvm.ptr, i64) -> !llvm.ptr, i8
      %53 = llvm.load %52 {alignment = 1 : i64} : !llvm.ptr -> vector<16xi8>
      llvm.fence syncscope("workgroup") release {llvm.mmra = #mmra_tag}
      rocdl.s.barrier
      llvm.fence syncscope("workgroup") acquire {llvm.mmra = #mmra_tag}
      %54 = llvm.mul %27, %2 : i64
      %55 = llvm.add %54, %29 : i64
      %56 = llvm.getelementptr %18[%55] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      llvm.store %49, %56 {alignment = 1 : i64} : vector<16xi8>, !llvm.ptr<3>
      %57 = llvm.getelementptr %20[%55] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      llvm.store %53, %57 {alignment = 1 : i64} : vector<16xi8>, !llvm.ptr<3>
      llvm.fence syncscope("workgroup") release {llvm.mmra = #mmra_tag}
      rocdl.s.barrier
      llvm.fence syncscope("workgroup") acquire {llvm.mmra = #mmra_tag}
      llvm.br ^bb3(%0, %43 : i64, vector<16xf32>)
    ^bb3(%58: i64, %59: vector<16xf32>):
      %60 = llvm.icmp "slt" %58, %1 : i64
      llvm.cond_br %60, ^bb4, ^bb5
    ^bb4:
      %61 = llvm.and %22, %12 : i64
      %62 = llvm.ashr %61, %13 : i64
      %63 = llvm.mul %62, %14 overflow<nsw> : i64
      %64 = llvm.add %58, %63 : i64
      %65 = llvm.mul %37, %2 : i64
      %66 = llvm.add %65, %64 : i64
      %67 = llvm.getelementptr %18[%66] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %68 = llvm.load %67 {alignment = 1 : i64} : !llvm.ptr<3> -> vector<8xi8>
      %69 = llvm.mul %41, %2 : i64
      %70 = llvm.add %69, %64 : i64
      %71 = llvm.getelementptr %20[%70] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %72 = llvm.load %71 {alignment = 1 : i64} : !llvm.ptr<3> -> vector<8xi8>
      %73 = llvm.bitcast %68 : vector<8xi8> to i64
      %74 = llvm.bitcast %72 : vector<8xi8> to i64
      %75 = rocdl.mfma.f32.32x32x16.fp8.fp8 %73, %74, %59, %15, %15, %15 : (i64, i64, vector<16xf32>, i32, i32, i32) -> vector<16xf32>
      %76 = llvm.add %58, %4 : i64
      llvm.br ^bb3(%76, %75 : i64, vector<16xf32>)
    ^bb5:
      %77 = llvm.add %42, %1 : i64
      llvm.br ^bb1(%77, %59 : i64, vector<16xf32>)
    ^bb6:
      %78 = llvm.mul %24, %1 overflow<nsw> : i64
      %79 = llvm.add %78, %41 : i64
      llvm.br ^bb7(%0 : i64)
    ^bb7(%80: i64):
      %81 = llvm.icmp "slt" %80, %4 : i64
      llvm.cond_br %81, ^bb8, ^bb9
    ^bb8:
      %82 = llvm.mul %26, %1 overflow<nsw> : i64
      %83 = llvm.ashr %22, %8 : i64
      %84 = llvm.mul %83, %9 overflow<nsw> : i64
      %85 = llvm.add %82, %84 : i64
      %86 = llvm.ashr %80, %6 : i64
      %87 = llvm.mul %86, %14 overflow<nsw> : i64
      %88 = llvm.add %85, %87 : i64
      %89 = llvm.and %22, %12 : i64
      %90 = llvm.ashr %89, %13 : i64
      %91 = llvm.mul %90, %16 overflow<nsw> : i64
      %92 = llvm.add %88, %91 : i64
      %93 = llvm.and %80, %7 : i64
      %94 = llvm.add %92, %93 : i64
      %95 = llvm.extractelement %43[%80 : i64] : vector<16xf32>
      %96 = llvm.fmul %95, %arg0 : f32
      %97 = llvm.mul %94, %arg20 overflow<nsw, nuw> : i64
      %98 = llvm.add %97, %79 overflow<nsw, nuw> : i64
      %99 = llvm.getelementptr inbounds|nuw %arg16[%98] : (!llvm.ptr, i64) -> !llvm.ptr, f32
      llvm.store %96, %99 : f32, !llvm.ptr
      %100 = llvm.add %80, %3 : i64
      llvm.br ^bb7(%100 : i64)
    ^bb9:
      llvm.return
    }
  }
}
