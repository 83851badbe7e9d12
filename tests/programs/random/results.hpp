// What each operation must compute.
#pragma once

#include "operation.hpp"

// The word that an atomic leaves, before it is cut to its width.
uint64_t after_atomic(const Operation &x, uint64_t old);

// What the member `rank` gets from a collective, given each member's source.
Bytes collective_result(const Operation &x, const std::vector<Bytes> &sources, int rank);
