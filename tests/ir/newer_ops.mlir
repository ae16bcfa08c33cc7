// The amdgpu, arith and gpu ops that MLIR 22 lacks, and the fields that it lacks, as MLIR 24 writes them.
!barriers = memref<2x!amdgpu.ds_barrier_state, #gpu.address_space<workgroup>>
!global = memref<64xf16, #gpu.address_space<global>>
!lds = memref<64xf16, #gpu.address_space<workgroup>>
func.func @newer(%b: !barriers, %g: !global, %s: !lds, %i: index, %n: i32, %l: i64, %t: i1, %h: f16, %bytes: vector<4xi8>, %a: vector<8xi8>, %w: vector<16xi8>, %c: vector<8xi32>, %m: memref<4xi32>, %k: memref<4xf32, #gpu.address_space<constant>>) -> i32 {
  amdgpu.ds_barrier_init %b[%i], %n : !barriers, i32
  %0 = amdgpu.ds_barrier_poll_state %b[%i] : !barriers -> !amdgpu.ds_barrier_state
  %1 = amdgpu.ds_barrier_arrive %b[%i], %l : !barriers, i64 -> !amdgpu.ds_barrier_state
  amdgpu.ds_async_barrier_arrive %b[%i] : !barriers
  %2 = amdgpu.ds_barrier_state_phase %0 : !amdgpu.ds_barrier_state -> i32
  %3 = amdgpu.ds_barrier_state_pending_count %0 : !amdgpu.ds_barrier_state -> i32
  %4 = amdgpu.ds_barrier_state_init_count %0 : !amdgpu.ds_barrier_state -> i32
  %5 = amdgpu.ds_barrier_state_phase_parity %0 : !amdgpu.ds_barrier_state -> i1
  amdgpu.gather_to_lds async %g[%i], %s[%i] : f32, !global, !lds
  amdgpu.global_load_async_to_lds %g[%i], %s[%i] : f32, !global, !lds
  amdgpu.global_load_async_to_lds %g[%i], %s[%i], %t : vector<8xf16>, !global, !lds
  amdgpu.global_prefetch %g[%l] NT_HT SE speculative : !global
  %6 = amdgpu.global_transpose_load %g[%i] : !global -> vector<8xf16>
  %7 = amdgpu.permlane_var %h, %n cross(true) fetch_inactive(true) bound_ctrl(true) : f16
  %8 = amdgpu.dot %bytes * %bytes + %n unsignedA unsignedB clamp : vector<4xi8>, vector<4xi8>, i32
  %9 = amdgpu.sparse_wmma 16x16x32 %a * %w + %c sparse(%bytes : vector<4xi8>) unsignedB reuseA clamp : vector<8xi8>, vector<16xi8>, vector<8xi32>
  %old = amdgpu.raw_buffer_atomic_smax boundsCheck(true) %n -> %m[%n] : i32 -> memref<4xi32>, i32
  %10 = arith.convertf %h toward_zero fastmath<nnan> : f16 to bf16
  %11 = arith.flush_denormals %h : f16
  %12 = arith.maximumnumf %h, %h fastmath<nsz> : f16
  %13 = arith.minimumnumf %h, %h : f16
  %14:2 = arith.subui_extended %n, %n : i32, i1
  %15 = gpu.ballot %t : i64
  gpu.barrier memfence [#gpu.address_space<global>] scope <subgroup>
  gpu.barrier memfence []
  return %old : i32
}
