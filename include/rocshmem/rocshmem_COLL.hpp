// Collectives: barriers, broadcasts, exchanges and reductions.
#pragma once

#include "rocshmem_common.hpp"

#include "generated/broadcast.hpp"
#include "generated/reduce.hpp"

#ifdef ROCSHMEM_DETAIL_DEVICE_API
#include "generated/device/barrier.hpp"
#include "generated/device/collective.hpp"
#endif
