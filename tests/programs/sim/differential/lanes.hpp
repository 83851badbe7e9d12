// What passes between the lanes of a wave, and between the waves of a block.
#pragma once

#include "each_thread.hpp"

// A quarter of the lanes sit out.
BOTH inline bool is_active(int t) { return word(t, 9) % 4 != 0; }
#define COMPARE_ACTIVE(gpu, ...) COMPARE(is_active(t) ? gpu : 0, is_active(t) ? __VA_ARGS__ : 0)

inline int in_wave(int t, int lane) { return t / LANES * LANES + lane; }
inline u32 word_or_0(int t) { return is_active(t) ? word(t) : 0; }

template <class F> u64 lanes_where(int t, F holds) {
  u64 mask = 0;
  for (int lane = 0; lane < LANES; lane++)
    mask |= u64(is_active(in_wave(t, lane)) && holds(in_wave(t, lane))) << lane;
  return mask;
}

inline void shuffles() {
  COMPARE(__shfl(word(t), word(t, 1) % 64), word(in_wave(t, word(t, 1) % 64)));
  COMPARE(__shfl(word(t), 5, 16), word(t / 16 * 16 + 5));
  COMPARE(__shfl_up(word(t), 3), word(t % 64 < 3 ? t : t - 3));
  COMPARE(__shfl_down(word(t), 7, 32), word(t % 32 >= 25 ? t : t + 7));
  COMPARE(__shfl_xor(u64(word(t)) << 20, 33), u64(word(t ^ 33)) << 20);
  COMPARE(u32(__builtin_amdgcn_readlane(word(t), 41)), word(in_wave(t, 41)));
  COMPARE(u32(__builtin_amdgcn_ds_permute(4 * (t * 5 % 64), word(t))),
          word(in_wave(t, t * 13 % 64)));
  COMPARE_ACTIVE(u32(__builtin_amdgcn_ds_bpermute(4 * t + 8, word(t))),
                 word_or_0(in_wave(t, (t + 2) % 64)));
  // Within fours by a list; then within 32 by masks to and, or and xor.
  COMPARE_ACTIVE(u32(__builtin_amdgcn_ds_swizzle(word(t), 0x8000 | 0b00'11'10'01)),
                 word_or_0(t / 4 * 4 + (t + 1) % 4));
  COMPARE_ACTIVE(u32(__builtin_amdgcn_ds_swizzle(word(t), 0b10001'00100'11101)),
                 word_or_0(((t & ~2) | 4) ^ 17));
}

inline void votes() {
  const auto is_odd = [](int t) { return word(t) % 2 == 1; };
  const auto active = [](int t) { return lanes_where(t, [](int) { return true; }); };
  COMPARE(__lane_id(), t % 64);
  COMPARE_ACTIVE(__ballot(is_odd(t)), lanes_where(t, is_odd));
  COMPARE_ACTIVE(__any(t == 70 || t == 71), t / 64 == 1 && (is_active(70) || is_active(71)));
  COMPARE_ACTIVE(__all(t < 150), t < 128);
  COMPARE_ACTIVE(u32(__builtin_amdgcn_readfirstlane(word(t))),
                 word(in_wave(t, __builtin_ctzll(active(t)))));
  COMPARE(__builtin_amdgcn_mbcnt_hi(word(t, 1), __builtin_amdgcn_mbcnt_lo(word(t), 7)),
          7 + __builtin_popcountll((u64(word(t, 1)) << 32 | word(t)) & ((1ull << t % 64) - 1)));
  COMPARE(__syncthreads_count(t % 3 == 0), (THREADS + 2) / 3);
  COMPARE(__syncthreads_or(t == 200) + 2 * __syncthreads_and(t != 200), 1);
}

// `from` gives the lane that a lane reads, or -1.
template <int Control, class F> void dpp(const char *name, F from) {
  const auto moved = [=](int t, u32 otherwise) {
    const int lane = from(t % 64);
    return lane >= 0 && is_active(in_wave(t, lane)) ? word(in_wave(t, lane)) : otherwise;
  };
  const int before = mismatches;
  constexpr int ROWS = 0b1101, BANKS = 0b0111;
  COMPARE_ACTIVE(u32(__builtin_amdgcn_update_dpp(t, word(t), Control, ROWS, BANKS, false)),
                 t % 64 / 16 == 1 || t % 16 / 4 == 3 ? t : moved(t, t));
  // LLVM makes one instruction of this move and sum.
  COMPARE_ACTIVE(word(t, 1) + u32(__builtin_amdgcn_update_dpp(0, word(t), Control, 15, 15, true)),
                 word(t, 1) + moved(t, 0));
  if (mismatches != before)
    fprintf(stderr, "with %s\n", name);
}

inline void lanes() {
  shuffles();
  votes();
  dpp<0b01'00'11'10>("quad_perm", [](int l) { return l ^ 2; });
  dpp<0x103>("row_shl", [](int l) { return l % 16 < 13 ? l + 3 : -1; });
  dpp<0x112>("row_shr", [](int l) { return l % 16 >= 2 ? l - 2 : -1; });
  dpp<0x125>("row_ror", [](int l) { return l % 16 >= 5 ? l - 5 : l + 11; });
  dpp<0x130>("wave_shl", [](int l) { return l < 63 ? l + 1 : -1; });
  dpp<0x134>("wave_rol", [](int l) { return (l + 1) % 64; });
  dpp<0x138>("wave_shr", [](int l) { return l - 1; });
  dpp<0x13c>("wave_ror", [](int l) { return (l + 63) % 64; });
  dpp<0x140>("row_mirror", [](int l) { return l / 16 * 16 + 15 - l % 16; });
  dpp<0x141>("row_half_mirror", [](int l) { return l / 8 * 8 + 7 - l % 8; });
  dpp<0x142>("row_bcast:15", [](int l) { return l / 16 * 16 - 1; });
  dpp<0x143>("row_bcast:31", [](int l) { return l < 32 ? -1 : 31; });
  dpp<0x156>("row_newbcast", [](int l) { return l / 16 * 16 + 6; });
}
