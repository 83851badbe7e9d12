// Upstream's tile users include this too. Here rocshmem.hpp already has the whole device API.
#pragma once

#include "rocshmem.hpp"
