// Broadcasts and reductions.
#pragma once

#include "rocshmem_common.hpp"

#include "generated/broadcast.hpp"
#include "generated/reduce.hpp"
