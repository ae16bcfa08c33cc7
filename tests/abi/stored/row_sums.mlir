// The tutorial's row_sums, as `lanewise compile --chip gfx942 --emit mlir` of 0.1.0 wrote it. Never make it anew.
module attributes {gpu.container_module, lanewise.chip = "gfx942", lanewise.wave = 64 : i64} {
  gpu.module @kernels attributes {llvm.data_layout = "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"} {
    llvm.mlir.global internal @__wg_row_sums_0() {addr_space = 3 : i32, alignment = 16 : i64} : !llvm.array<4 x f32>
    llvm.func @row_sums(%arg0: !llvm.ptr, %arg1: !llvm.ptr, %arg2: i64, %arg3: i64, %arg4: i64, %arg5: i64, %arg6: i64, %arg7: !llvm.ptr, %arg8: !llvm.ptr, %arg9: i64, %arg10: i64, %arg11: i64) attributes {gpu.kernel, gpu.known_block_size = array<i32: 256, 1, 1>, lanewise.arg_names = ["arg0", "arg1"], lanewise.narrow_sizes, lanewise.signature = (memref<?x?xf32, strided<[?, 1]>>, memref<?xf32>) -> (), rocdl.flat_work_group_size = "256,256", rocdl.kernel, rocdl.reqd_work_group_size = array<i32: 256, 1, 1>} {
      %0 = llvm.mlir.constant(0 : i64) : i64
      %1 = llvm.mlir.constant(1 : i64) : i64
      %2 = llvm.mlir.constant(256 : i32) : i32
      %3 = llvm.mlir.constant(0.000000e+00 : f32) : f32
      %4 = llvm.mlir.constant(0 : i32) : i32
      %5 = llvm.mlir.constant(1 : i32) : i32
      %6 = llvm.mlir.constant(64 : i32) : i32
      %7 = llvm.mlir.constant(true) : i1
      %8 = llvm.mlir.constant(-1 : i64) : i64
      %9 = llvm.mlir.constant(32 : i32) : i32
      %10 = llvm.mlir.constant(-1 : i32) : i32
      %11 = llvm.mlir.constant(false) : i1
      %12 = llvm.mlir.constant(-64 : i32) : i32
      %13 = llvm.mlir.constant(16415 : i32) : i32
      %14 = llvm.mlir.constant(2 : i64) : i64
      %15 = llvm.mlir.constant(3 : i64) : i64
      %16 = llvm.mlir.addressof @__wg_row_sums_0 : !llvm.ptr<3>
      %17 = llvm.getelementptr %16[0, 0] : (!llvm.ptr<3>) -> !llvm.ptr<3>, !llvm.array<4 x f32>
      %18 = rocdl.workgroup.id.x range <i32, 0, 2147483647> : i32
      %19 = llvm.sext %18 : i32 to i64
      %20 = llvm.trunc %19 : i64 to i32
      %21 = rocdl.workitem.id.x range <i32, 0, 256> : i32
      %22 = llvm.sext %21 : i32 to i64
      %23 = llvm.trunc %22 : i64 to i32
      %24 = llvm.mul %4, %5 : i32
      %25 = llvm.add %24, %4 : i32
      %26 = llvm.mul %25, %2 : i32
      %27 = rocdl.workitem.id.x range <i32, 0, 256> : i32
      %28 = llvm.add %26, %27 : i32
      %29 = llvm.udiv %28, %6 : i32
      %30 = llvm.sext %29 : i32 to i64
      %31 = llvm.trunc %30 : i64 to i32
      %32 = llvm.trunc %arg4 : i64 to i32
      %33 = llvm.icmp "slt" %23, %32 : i32
      llvm.cond_br %33, ^bb1(%23, %3 : i32, f32), ^bb3(%3 : f32)
    ^bb1(%34: i32, %35: f32):
      %36 = llvm.zext %20 : i32 to i64
      %37 = llvm.zext %34 : i32 to i64
      %38 = llvm.mul %36, %arg5 overflow<nsw> : i64
      %39 = llvm.add %38, %37 overflow<nsw> : i64
      %40 = llvm.getelementptr inbounds %arg1[%39] : (!llvm.ptr, i64) -> !llvm.ptr, f32
      %41 = llvm.load %40 : !llvm.ptr -> f32
      %42 = llvm.fadd %35, %41 : f32
      %43 = llvm.sub %32, %34 overflow<nsw> : i32
      %44 = llvm.icmp "ugt" %43, %2 : i32
      llvm.cond_br %44, ^bb2, ^bb3(%42 : f32)
    ^bb2:
      %45 = llvm.add %34, %2 overflow<nsw> : i32
      llvm.br ^bb1(%45, %42 : i32, f32)
    ^bb3(%46: f32):
      %47 = rocdl.ballot %7 : i64
      %48 = llvm.icmp "eq" %47, %8 : i64
      llvm.cond_br %48, ^bb4, ^bb5
    ^bb4:
      %49 = llvm.bitcast %46 : f32 to i32
      %50 = rocdl.update.dpp %49, %49 with 177, 15, 15, true : i32
      %51 = llvm.bitcast %50 : i32 to f32
      %52 = llvm.fadd %46, %51 : f32
      %53 = llvm.bitcast %52 : f32 to i32
      %54 = rocdl.update.dpp %53, %53 with 78, 15, 15, true : i32
      %55 = llvm.bitcast %54 : i32 to f32
      %56 = llvm.fadd %52, %55 : f32
      %57 = llvm.bitcast %56 : f32 to i32
      %58 = rocdl.update.dpp %57, %57 with 321, 15, 15, true : i32
      %59 = llvm.bitcast %58 : i32 to f32
      %60 = llvm.fadd %56, %59 : f32
      %61 = llvm.bitcast %60 : f32 to i32
      %62 = rocdl.update.dpp %61, %61 with 320, 15, 15, true : i32
      %63 = llvm.bitcast %62 : i32 to f32
      %64 = llvm.fadd %60, %63 : f32
      %65 = llvm.bitcast %64 : f32 to i32
      %66 = rocdl.ds_swizzle %65, %13 : (i32, i32) -> i32
      %67 = llvm.bitcast %66 : i32 to f32
      %68 = llvm.fadd %64, %67 : f32
      %69 = rocdl.readlane %68, %4 : (f32, i32) -> f32
      %70 = rocdl.readlane %68, %9 : (f32, i32) -> f32
      %71 = llvm.fadd %69, %70 : f32
      llvm.br ^bb8(%71 : f32)
    ^bb5:
      %72 = rocdl.mbcnt.lo %10, %4 {res_attrs = [{llvm.noundef, llvm.range = #llvm.constant_range<i32, 0, 32>}]} : (i32, i32) -> i32
      %73 = rocdl.mbcnt.hi %10, %72 {res_attrs = [{llvm.noundef, llvm.range = #llvm.constant_range<i32, 0, 64>}]} : (i32, i32) -> i32
      llvm.br ^bb6(%47, %46, %11 : i64, f32, i1)
    ^bb6(%74: i64, %75: f32, %76: i1):
      %77 = "llvm.intr.cttz"(%74) <{is_zero_poison = true}> : (i64) -> i64
      %78 = llvm.trunc %77 : i64 to i32
      %79 = rocdl.readlane %46, %78 : (f32, i32) -> f32
      %80 = llvm.xor %78, %73 : i32
      %81 = llvm.and %80, %12 : i32
      %82 = llvm.icmp "eq" %81, %4 : i32
      %83 = llvm.fadd %75, %79 : f32
      %84 = llvm.select %76, %83, %79 : i1, f32
      %85 = llvm.select %82, %84, %75 : i1, f32
      %86 = llvm.sub %74, %1 : i64
      %87 = llvm.and %74, %86 : i64
      %88 = llvm.icmp "ne" %87, %0 : i64
      %89 = llvm.or %76, %82 : i1
      llvm.cond_br %88, ^bb6(%87, %85, %89 : i64, f32, i1), ^bb7
    ^bb7:
      llvm.br ^bb8(%85 : f32)
    ^bb8(%90: f32):
      %91 = llvm.zext %31 : i32 to i64
      %92 = llvm.getelementptr inbounds|nuw %17[%91] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, f32
      llvm.store %90, %92 : f32, !llvm.ptr<3>
      rocdl.barrier
      %93 = llvm.icmp "eq" %23, %4 : i32
      llvm.cond_br %93, ^bb9, ^bb10
    ^bb9:
      %94 = llvm.getelementptr %17[%0] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, f32
      %95 = llvm.load %94 {alignment = 4 : i64} : !llvm.ptr<3> -> vector<4xf32>
      %96 = llvm.extractelement %95[%0 : i64] : vector<4xf32>
      %97 = llvm.extractelement %95[%1 : i64] : vector<4xf32>
      %98 = llvm.extractelement %95[%14 : i64] : vector<4xf32>
      %99 = llvm.extractelement %95[%15 : i64] : vector<4xf32>
      %100 = llvm.fadd %3, %96 : f32
      %101 = llvm.fadd %100, %97 : f32
      %102 = llvm.fadd %101, %98 : f32
      %103 = llvm.fadd %102, %99 : f32
      %104 = llvm.zext %20 : i32 to i64
      %105 = llvm.getelementptr inbounds|nuw %arg8[%104] : (!llvm.ptr, i64) -> !llvm.ptr, f32
      llvm.store %103, %105 : f32, !llvm.ptr
      llvm.br ^bb10
    ^bb10:
      llvm.return
    }
  }
}
