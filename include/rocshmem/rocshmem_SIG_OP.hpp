// Signals: 64-bit symmetric words that announce the arrival of data.
#pragma once

#include "rocshmem_common.hpp"

#include "generated/signal.hpp"

#ifdef ROCSHMEM_DETAIL_DEVICE_API
#include "generated/device/put_signal.hpp"
#endif
