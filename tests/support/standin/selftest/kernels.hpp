// The argument of every kernel in kernels.hip.
#pragma once

#include <stdint.h>

struct Probe {
  uint32_t *data;
  uint32_t value;
};
