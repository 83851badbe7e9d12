// What the cases that call the library inside kernels have in common.
#pragma once

#include "../case.hpp"

#include <type_traits>

namespace call = shmem::in_kernel;

template <class Kernel, class... Arguments>
void launch(Harness &h, Kernel kernel, int blocks, int threads, Arguments... arguments) {
  runtime::launch(kernel, blocks, threads, h.stream, arguments...);
}

// Calls `run(variant, nbi)` for the blocking and the non-blocking form; `nbi` is a constant's type.
template <class Run> void for_both_forms(Run run) {
  run("blocking", std::false_type());
  run("nbi", std::true_type());
}
