// How the benchmark gives up.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

// Skips the exit handlers, in which a library may wait for the other PEs.
[[noreturn]] inline void fail(const std::string &problem) {
  std::fprintf(stderr, "bench: %s\n", problem.c_str());
  std::_Exit(2);
}

inline void require(bool condition, const char *problem) {
  if (!condition)
    fail(problem);
}
