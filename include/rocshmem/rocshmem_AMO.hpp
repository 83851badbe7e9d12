// Atomic operations on symmetric memory.
#pragma once

#include "rocshmem_common.hpp"

#include "generated/atomic.hpp"
