// Puts and gets that a wave or a work-group makes together.
#pragma once

#include "rocshmem_common.hpp"

#ifdef ROCSHMEM_DETAIL_DEVICE_API
#include "generated/device/group_rma.hpp"
#endif
