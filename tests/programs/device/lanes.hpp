// Some of a wave's lanes, which on AMD may make a wave's call without the others.
#pragma once

#include "device.hpp"

constexpr uint64_t ALL_LANES = ~uint64_t{0};

// The first few, every other, most but the first, a scattering, and one. Each has some of the first
// 32, so it serves either width. Launch whole waves.
constexpr uint64_t SOME_LANES[] = {0xffffff, 0xaaaaaaaaaaaaaaaa, 0xffffff00ffffff00,
                                   0x8000010080100004, 1 << 17};

// The caller's place among those of `mask` that its wave has.
struct Lanes {
  DEVICE explicit Lanes(uint64_t mask) : has_me(mask >> lane_id() & 1) {
    if (mask == ALL_LANES)
      return;
    index = size = 0;
    for (unsigned lane = 0; lane < lane_count(); lane++)
      if (mask >> lane & 1)
        index += lane < lane_id(), size++;
  }

  bool has_me;
  unsigned index = lane_id(), size = lane_count();
};
