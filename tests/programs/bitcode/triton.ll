; A kernel as PyTorch's Triton functions make it: addresses are integers, and void results are i32.
target triple = "amdgcn-amd-amdhsa"

declare i32 @rocshmem_my_pe()
declare i32 @rocshmem_n_pes()
declare i32 @rocshmem_fence()
declare i32 @rocshmem_quiet()
declare i32 @rocshmem_barrier_all_wg()
declare i32 @rocshmem_sync_all_wg()
declare i32 @rocshmem_putmem_wg(i64, i64, i64, i32)
declare i32 @rocshmem_getmem_nbi_wg(i64, i64, i64, i32)
declare i32 @rocshmem_putmem_signal_wg(i64, i64, i64, i64, i64, i32, i32)
declare i32 @rocshmem_int_wait_until(i64, i32, i32)
declare i32 @rocshmem_uint64_wait_until(i64, i32, i64)

define amdgpu_kernel void @client(i64 %dest, i64 %source, i64 %bytes, i64 %flag) {
  %me = call i32 @rocshmem_my_pe()
  %size = call i32 @rocshmem_n_pes()
  %pe = sub i32 %size, %me
  call i32 @rocshmem_putmem_wg(i64 %dest, i64 %source, i64 %bytes, i32 %pe)
  call i32 @rocshmem_fence()
  call i32 @rocshmem_putmem_signal_wg(i64 %dest, i64 %source, i64 %bytes, i64 %flag, i64 1, i32 0, i32 %pe)
  call i32 @rocshmem_uint64_wait_until(i64 %flag, i32 0, i64 1)
  call i32 @rocshmem_int_wait_until(i64 %flag, i32 0, i32 1)
  call i32 @rocshmem_getmem_nbi_wg(i64 %dest, i64 %source, i64 %bytes, i32 %pe)
  call i32 @rocshmem_quiet()
  call i32 @rocshmem_barrier_all_wg()
  call i32 @rocshmem_sync_all_wg()
  ret void
}

!llvm.module.flags = !{!0}
!0 = !{i32 1, !"amdhsa_code_object_version", i32 500}
