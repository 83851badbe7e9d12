// What the simulator lacks. Each must stop the run.
#pragma once

#include <string>

#include "each_thread.hpp"

#define REFUSAL(name, code)                                                                        \
  if (wanted == name)                                                                              \
  on_gpu<int>([] __device__(int t) {                                                               \
    asm volatile(code ::: "v0", "v1", "v2", "v3", "s0");                                           \
    return t;                                                                                      \
  })

inline void refusal(const std::string &wanted) {
  REFUSAL("matrix", "v_mfma_f32_4x4x1f32 v[0:3], v0, v1, v[0:3]");
  REFUSAL("output_modifier", "v_add_f32 v0, v1, v2 mul:2");
  REFUSAL("rounding", "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 3");
  REFUSAL("hardware_register", "s_getreg_b32 s0, hwreg(HW_REG_IB_STS)");
  REFUSAL("rotation", "ds_swizzle_b32 v0, v1 offset:0xc020");
  REFUSAL("indexed_sum", "s_set_gpr_idx_on 1, gpr_idx(SRC0)\n v_add_u32 v0, v1, v2");
}
