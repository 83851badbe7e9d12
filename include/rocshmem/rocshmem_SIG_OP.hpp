// Signals: 64-bit symmetric words that announce the arrival of data.
#pragma once

#include "rocshmem_common.hpp"

#include "generated/signal.hpp"
