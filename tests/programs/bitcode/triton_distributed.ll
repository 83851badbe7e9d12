; A kernel as Triton-distributed makes it, with pointers in the global address space.
target triple = "amdgcn-amd-amdhsa"

declare void @rocshmem_set_ctx(ptr addrspace(1))
declare i32 @rocshmem_my_pe_wrapper()
declare ptr addrspace(1) @rocshmem_ptr_wrapper(ptr addrspace(1), i32)
declare void @rocshmem_int_p_wrapper(ptr addrspace(1), i32, i32)
declare void @rocshmem_getmem_nbi_wave_wrapper(ptr addrspace(1), ptr addrspace(1), i64, i32)
declare void @rocshmem_putmem_signal_wg_wrapper(ptr addrspace(1), ptr addrspace(1), i64, ptr addrspace(1), i64, i32, i32)
declare void @rocshmem_ulong_wait_until_wrapper(ptr addrspace(1), i32, i64)
declare void @rocshmem_fence_wrapper()
declare void @rocshmem_barrier_all_wg_wrapper()

define amdgpu_kernel void @client(ptr addrspace(1) %ctx, ptr addrspace(1) %data, i64 %bytes, ptr addrspace(1) %flag) {
  call void @rocshmem_set_ctx(ptr addrspace(1) %ctx)
  %pe = call i32 @rocshmem_my_pe_wrapper()
  %peer = call ptr addrspace(1) @rocshmem_ptr_wrapper(ptr addrspace(1) %data, i32 0)
  store i32 %pe, ptr addrspace(1) %peer
  call void @rocshmem_fence_wrapper()
  call void @rocshmem_int_p_wrapper(ptr addrspace(1) %data, i32 1, i32 %pe)
  call void @rocshmem_getmem_nbi_wave_wrapper(ptr addrspace(1) %data, ptr addrspace(1) %flag, i64 %bytes, i32 %pe)
  call void @rocshmem_putmem_signal_wg_wrapper(ptr addrspace(1) %data, ptr addrspace(1) %peer, i64 %bytes, ptr addrspace(1) %flag, i64 1, i32 0, i32 %pe)
  call void @rocshmem_ulong_wait_until_wrapper(ptr addrspace(1) %flag, i32 0, i64 1)
  call void @rocshmem_barrier_all_wg_wrapper()
  ret void
}

!llvm.module.flags = !{!0}
!0 = !{i32 1, !"amdhsa_code_object_version", i32 500}
