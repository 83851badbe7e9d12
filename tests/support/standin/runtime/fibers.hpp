// Runs a kernel on the calling thread: blocks one after another, a block's threads as fibers.
#pragma once

#include "platform/cpu.hpp"

namespace standin {

// Blocks and threads start in a shuffled order, so that a missing barrier shows.
void run_grid(const rocshmem::cpu::Kernel &kernel, const void *args, uint32_t blocks,
              uint32_t threads);

} // namespace standin
