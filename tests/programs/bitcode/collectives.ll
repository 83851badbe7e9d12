; PyTorch's collectives, which name the module's globals and pass a context as two pointers.
target triple = "amdgcn-amd-amdhsa"

@ROCSHMEM_CTX_DEFAULT = external addrspace(1) global { ptr, ptr }
@ROCSHMEM_TEAM_WORLD = external addrspace(4) global ptr

declare void @rocshmem_ctx_alltoallmem_wg(ptr, ptr, ptr, ptr, ptr, i32)
declare void @rocshmem_ctx_broadcastmem_wg(ptr, ptr, ptr, ptr, ptr, i32, i32)
declare i32 @rocshmem_float_sum_reduce_wg(i32, i64, i64, i32)

define amdgpu_kernel void @client(i64 %dest, i64 %source, i32 %count) {
  %ctx = load { ptr, ptr }, ptr addrspace(1) @ROCSHMEM_CTX_DEFAULT
  %state = extractvalue { ptr, ptr } %ctx, 0
  %own = extractvalue { ptr, ptr } %ctx, 1
  %team = load ptr, ptr addrspace(4) @ROCSHMEM_TEAM_WORLD
  %to = inttoptr i64 %dest to ptr
  %from = inttoptr i64 %source to ptr
  call void @rocshmem_ctx_alltoallmem_wg(ptr %state, ptr %own, ptr %team, ptr %to, ptr %from, i32 %count)
  call void @rocshmem_ctx_broadcastmem_wg(ptr %state, ptr %own, ptr %team, ptr %to, ptr %from, i32 %count, i32 0)
  call i32 @rocshmem_float_sum_reduce_wg(i32 0, i64 %dest, i64 %source, i32 %count)
  ret void
}

!llvm.module.flags = !{!0}
!0 = !{i32 1, !"amdhsa_code_object_version", i32 500}
