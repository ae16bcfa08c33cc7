; Workgroup g doubles the array that table[g] points to, one float for each thread.
define amdgpu_kernel void @double_each(ptr addrspace(1) %table) {
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %thread = call i32 @llvm.amdgcn.workitem.id.x()
  %entry = getelementptr ptr, ptr addrspace(1) %table, i32 %group
  %array = load ptr, ptr addrspace(1) %entry
  %element = getelementptr float, ptr %array, i32 %thread
  %old = load float, ptr %element
  %new = fadd float %old, %old
  store float %new, ptr %element
  ret void
}

declare i32 @llvm.amdgcn.workgroup.id.x()
declare i32 @llvm.amdgcn.workitem.id.x()
