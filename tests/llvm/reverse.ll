; For gfx942, in the notation of LLVM 24. Each workgroup reverses its values through dynamic LDS and scales them.
source_filename = "reverse"
target triple = "amdgpu9.42-amd-amdhsa"

@smem = external local_unnamed_addr addrspace(3) global [0 x i8], align 16

define amdgpu_kernel void @reverse(ptr addrspace(1) inreg nofree readonly captures(none) %0, ptr addrspace(1) %1) local_unnamed_addr #0 !dbg !4 {
  %3 = tail call range(i32 0, 128) i32 @llvm.amdgcn.workitem.id.x(), !dbg !7
  %4 = tail call i32 @llvm.amdgcn.workgroup.id.x(), !dbg !7
  %5 = shl nuw nsw i32 %4, 7, !dbg !7
  %6 = or disjoint i32 %5, %3, !dbg !7
  %7 = tail call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %0, i16 0, i64 2147483646, i32 159744), !dbg !8
  %8 = shl i32 %6, 2, !dbg !8
  %9 = tail call float @llvm.amdgcn.raw.ptr.buffer.load.f32(ptr addrspace(8) %7, i32 %8, i32 0, i32 0), !dbg !8
  %10 = getelementptr inbounds nuw float, ptr addrspace(3) getelementptr (i8, ptr addrspace(3) @smem, i32 16), i32 %3, !dbg !9
  store float %9, ptr addrspace(3) %10, align 4, !dbg !9
  fence syncscope("workgroup") release, !dbg !9, !mmra !12
  tail call void @llvm.amdgcn.s.barrier(), !dbg !9
  fence syncscope("workgroup") acquire, !dbg !9, !mmra !12
  %11 = sub i32 131, %3
  %12 = getelementptr [4 x i8], ptr addrspace(3) @smem, i32 %11
  %13 = load <1 x float>, ptr addrspace(3) %12, align 4, !dbg !13
  %14 = shufflevector <1 x float> %13, <1 x float> poison, <2 x i32> zeroinitializer, !dbg !13
  %15 = fmul <2 x float> %14, splat (float f0x40400000), !dbg !13
  %16 = extractelement <2 x float> %15, i64 1, !dbg !13
  %17 = tail call float @llvm.maxnum.f32(float %16, float -inf), !dbg !13
  %18 = zext nneg i32 %6 to i64, !dbg !14
  %19 = getelementptr float, ptr addrspace(1) %1, i64 %18, !dbg !14
  store float %17, ptr addrspace(1) %19, align 4, !dbg !14, !nontemporal !15
  ret void, !dbg !14
}

declare noundef range(i32 0, 1024) i32 @llvm.amdgcn.workitem.id.x() #1
declare i32 @llvm.amdgcn.workgroup.id.x() #1
declare !dbg !4 float @llvm.maxnum.f32(float, float) #1

attributes #0 = { nounwind "amdgpu-flat-work-group-size"="1,128" "denormal-fp-math-f32"="ieee" "uniform-work-group-size" }
attributes #1 = { nocallback nocreateundeforpoison nofree speculatable willreturn memory(none) }

!llvm.dbg.cu = !{!0}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "reverse.py", directory: "kernels")
!2 = !DIFile(filename: "tiles.py", directory: "")
!4 = distinct !DISubprogram(name: "reverse", scope: !1, file: !1, line: 3, type: !5, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !0)
!5 = !DISubroutineType(types: !{null})
!6 = distinct !DILexicalBlockFile(scope: !4, file: !2, discriminator: 0)
!7 = !DILocation(line: 4, column: 9, scope: !4)
!8 = !DILocation(line: 5, column: 13, scope: !4)
!9 = !DILocation(line: 40, column: 5, scope: !6, inlinedAt: !10)
!10 = !DILocation(line: 6, column: 2, scope: !4)
!12 = !{!"amdgpu-synchronize-as", !"local"}
!13 = !DILocation(line: 0, scope: !6, inlinedAt: !10)
!14 = !DILocation(line: 7, column: 5, scope: !4)
!15 = !{i32 1}
