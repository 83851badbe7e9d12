// Waiting for, and testing, what other PEs write to the caller's symmetric memory.
#pragma once

#include "rocshmem_common.hpp"

#include "generated/wait.hpp"
