// Every kind of op, type and attribute of the llvm dialect.
#domain = #llvm.alias_scope_domain<id = "buffers", description = "kernel arguments">
#scope = #llvm.alias_scope<id = "input", domain = #domain>
#local = #llvm.mmra_tag<"amdgpu-synchronize-as":"local">
#rolled = #llvm.loop_annotation<unroll = <disable = true>, mustProgress = true>

llvm.mlir.global internal @tile() {addr_space = 3 : i32, alignment = 16 : i64} : !llvm.array<64 x f32>
llvm.mlir.global external @dynamic() {addr_space = 3 : i32} : !llvm.array<0 x i8>
llvm.mlir.global private unnamed_addr constant @text("a \22word\22\0A\00") {addr_space = 4 : i32}
llvm.mlir.global external hidden @count(7 : i32) {addr_space = 1 : i32, dso_local} : i32
llvm.mlir.global internal constant @table(dense<[[1.5, 2.0, -0.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>) {addr_space = 4 : i32} : !llvm.array<2 x array<3 x f32>>
llvm.mlir.global internal @pair() {addr_space = 1 : i32} : !llvm.struct<(i32, ptr<1>)> {
  %0 = llvm.mlir.zero : !llvm.struct<(i32, ptr<1>)>
  %1 = llvm.mlir.addressof @count : !llvm.ptr<1>
  %2 = llvm.insertvalue %1, %0[1] : !llvm.struct<(i32, ptr<1>)>
  llvm.return %2 : !llvm.struct<(i32, ptr<1>)>
}
llvm.func @printf(!llvm.ptr {llvm.noundef}, ...) -> i32
llvm.func @pure(f32) -> f32 attributes {memory_effects = #llvm.memory_effects<other = none, argMem = none, inaccessibleMem = none, errnoMem = none, targetMem0 = none, targetMem1 = none>, no_unwind, will_return}

llvm.func internal fastcc @"odd name"(%x: i32) -> (i32 {llvm.noundef}) attributes {always_inline, passthrough = ["nofree", ["key", "value"]]} {
  llvm.return %x : i32
}

llvm.func @arithmetic(%i: i32, %j: i32, %x: f32, %v: vector<4xf16>, %c: i1) -> i32 {
  %0 = llvm.add %i, %j overflow<nsw, nuw> : i32
  %1 = llvm.sub %0, %j : i32
  %2 = llvm.udiv exact %1, %j : i32
  %3 = llvm.or disjoint %2, %j : i32
  %4 = llvm.ashr %3, %j : i32
  %5 = llvm.srem %4, %j : i32
  %6 = llvm.fadd %x, %x {fastmathFlags = #llvm.fastmath<nnan, contract>} : f32
  %7 = llvm.fneg %v : vector<4xf16>
  %8 = llvm.icmp "ult" %5, %j : i32
  %9 = llvm.fcmp "une" %v, %7 {fastmathFlags = #llvm.fastmath<fast>} : vector<4xf16>
  %10 = llvm.select %9, %v, %7 : vector<4xi1>, vector<4xf16>
  %11 = llvm.trunc %5 overflow<nuw> : i32 to i8
  %12 = llvm.zext nneg %11 : i8 to i64
  %13 = llvm.bitcast %12 : i64 to vector<4xf16>
  %14 = llvm.fpext %13 : vector<4xf16> to vector<4xf32>
  %15 = llvm.fptosi %6 : f32 to i32
  %16 = llvm.freeze %15 : i32
  %17 = llvm.mlir.constant(-3 : index) : i64
  %18 = llvm.mlir.constant(dense<[1.0, 0.1, -2.5, 0x7C00]> : vector<4xf16>) : vector<4xf16>
  %19 = llvm.mlir.constant(true) : i1
  %20 = llvm.mlir.constant(0.1 : f32) : f32
  %21 = llvm.mlir.constant(dense<1.5> : vector<2xbf16>) : vector<2xbf16>
  %22 = llvm.mlir.poison : vector<4xf16>
  %23 = llvm.shufflevector %18, %22 [3, -1, 0] : vector<4xf16>
  %24 = llvm.extractelement %21[%i : i32] : vector<2xbf16>
  %25 = llvm.insertelement %20, %14[%17 : i64] : vector<4xf32>
  %26 = llvm.mlir.undef : !llvm.struct<packed (i8, array<2 x vector<4xf32>>)>
  %27 = llvm.insertvalue %25, %26[1, 0] : !llvm.struct<packed (i8, array<2 x vector<4xf32>>)>
  %28 = llvm.extractvalue %27[1] : !llvm.struct<packed (i8, array<2 x vector<4xf32>>)>
  %29 = llvm.call fastcc @"odd name"(%16) : (i32) -> i32
  %30 = llvm.call tail @pure(%x) {fastmathFlags = #llvm.fastmath<afn>} : (f32) -> f32
  llvm.return %29 : i32
}

llvm.func @memory(%p: !llvm.ptr<1> {llvm.noalias, llvm.align = 16 : i64}, %i: i32 {llvm.inreg}, %x: f32) attributes {rocdl.kernel} {
  %0 = llvm.alloca %i x !llvm.array<4 x f32> {alignment = 16 : i64} : (i32) -> !llvm.ptr<5>
  %1 = llvm.getelementptr inbounds|nuw %0[0, %i] : (!llvm.ptr<5>, i32) -> !llvm.ptr<5>, !llvm.array<4 x f32>
  %2 = llvm.getelementptr %p[-1, 1] : (!llvm.ptr<1>) -> !llvm.ptr<1>, !llvm.struct<"named", (i8, f32)>
  %3 = llvm.load volatile %1 {alignment = 4 : i64, nontemporal} : !llvm.ptr<5> -> f32
  %4 = llvm.load %2 atomic syncscope("agent") acquire {alias_scopes = [#scope], alignment = 4 : i64} : !llvm.ptr<1> -> i32
  %5 = llvm.load %2 invariant {noalias_scopes = [#scope]} : !llvm.ptr<1> -> vector<3xi32>
  llvm.store %3, %2 : f32, !llvm.ptr<1>
  llvm.store volatile %4, %2 atomic release {alignment = 4 : i64} : i32, !llvm.ptr<1>
  %6 = llvm.atomicrmw fadd %p, %x syncscope("agent") monotonic {rocdl.no_remote_memory} : !llvm.ptr<1>, f32
  %7 = llvm.atomicrmw _and %p, %i seq_cst {alignment = 4 : i64} : !llvm.ptr<1>, i32
  %8 = llvm.cmpxchg weak %p, %i, %7 acq_rel monotonic : !llvm.ptr<1>, i32
  llvm.fence syncscope("workgroup") release {llvm.mmra = #local}
  %9 = llvm.mlir.addressof @text : !llvm.ptr<4>
  %10 = llvm.addrspacecast %9 : !llvm.ptr<4> to !llvm.ptr
  %11 = llvm.call @printf(%10, %i) vararg(!llvm.func<i32 (ptr, ...)>) : (!llvm.ptr, i32) -> i32
  %12 = llvm.ptrtoint %p : !llvm.ptr<1> to i64
  %13 = llvm.inttoptr %12 : i64 to !llvm.ptr
  llvm.call %13(%i) : !llvm.ptr, (i32) -> ()
  "llvm.intr.memcpy"(%p, %0, %i) <{isVolatile = false}> : (!llvm.ptr<1>, !llvm.ptr<5>, i32) -> ()
  llvm.intr.lifetime.end %0 : !llvm.ptr<5>
  llvm.inline_asm has_side_effects asm_dialect = att "s_waitcnt lgkmcnt(0)\0As_barrier", "" : () -> ()
  %14 = llvm.inline_asm "v_mov_b32 $0, $1", "=v,v" %i : (i32) -> i32
  llvm.return
}

llvm.func @intrinsics(%i: i32, %x: f32, %v: vector<4xf32>, %m: vector<4xi1>, %p: !llvm.ptr, %ps: vector<4x!llvm.ptr>, %c: i1) {
  %0 = llvm.intr.fma(%v, %v, %v) {fastmathFlags = #llvm.fastmath<nsz>} : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
  %1 = llvm.intr.umax(%i, %i) : (i32, i32) -> i32
  %2 = "llvm.intr.cttz"(%i) <{is_zero_poison = false}> : (i32) -> i32
  %3 = llvm.intr.ldexp(%x, %i) : (f32, i32) -> f32
  %4 = llvm.intr.frexp(%x) : (f32) -> !llvm.struct<(f32, i32)>
  %5 = "llvm.intr.is.fpclass"(%x) <{bit = 3 : i32}> : (f32) -> i1
  %6 = "llvm.intr.uadd.with.overflow"(%i, %i) : (i32, i32) -> !llvm.struct<(i32, i1)>
  %7 = "llvm.intr.vector.reduce.fadd"(%x, %v) <{fastmathFlags = #llvm.fastmath<reassoc>}> : (f32, vector<4xf32>) -> f32
  %8 = llvm.intr.vector.reduce.fmax(%v) : (vector<4xf32>) -> f32
  %9 = "llvm.intr.vector.reduce.or"(%m) : (vector<4xi1>) -> i1
  %10 = llvm.intr.masked.load %p, %m, %v {alignment = 4 : i32} : (!llvm.ptr, vector<4xi1>, vector<4xf32>) -> vector<4xf32>
  llvm.intr.masked.store %v, %p, %m {alignment = 4 : i32} : vector<4xf32>, vector<4xi1> into !llvm.ptr
  %11 = llvm.intr.masked.gather %ps, %m {alignment = 4 : i32} : (vector<4x!llvm.ptr>, vector<4xi1>) -> vector<4xf32>
  llvm.intr.masked.scatter %v, %ps, %m {alignment = 4 : i32} : vector<4xf32>, vector<4xi1> into vector<4x!llvm.ptr>
  %12 = "llvm.intr.masked.expandload"(%p, %m, %v) : (!llvm.ptr, vector<4xi1>, vector<4xf32>) -> vector<4xf32>
  "llvm.intr.masked.compressstore"(%v, %p, %m) : (vector<4xf32>, !llvm.ptr, vector<4xi1>) -> ()
  llvm.intr.assume %c : i1
  %true = llvm.mlir.constant(true) : i1
  llvm.intr.assume %true ["align"(%p, %i : !llvm.ptr, i32)] : i1
  %13 = llvm.call_intrinsic "llvm.amdgcn.perm"(%i, %i, %i) : (i32, i32, i32) -> i32
  %14 = llvm.call_intrinsic "llvm.amdgcn.fract"(%x) {fastmathFlags = #llvm.fastmath<afn>} : (f32) -> f32
  llvm.call_intrinsic "llvm.amdgcn.wave.barrier"() : () -> ()
  llvm.return
}

llvm.func @branches(%i: i32, %c: i1) -> i32 {
  %0 = llvm.mlir.constant(1 : i32) : i32
  llvm.cond_br %c weights([3, 1]), ^loop(%i : i32), ^loop(%0 : i32)
^loop(%1: i32):
  %2 = llvm.add %1, %0 : i32
  llvm.switch %2 : i32, ^latch [
    -1: ^done(%1 : i32),
    5: ^done(%2 : i32),
    9: ^never
  ]
^latch:
  llvm.br ^loop(%2 : i32) {loop_annotation = #rolled}
^never:
  llvm.intr.trap
  llvm.unreachable
^done(%3: i32):
  llvm.return %3 : i32
}
