// Puts and gets.
#pragma once

#include "rocshmem_common.hpp"

#include "generated/rma.hpp"
